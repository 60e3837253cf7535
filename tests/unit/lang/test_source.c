/* Source text as people save it, and source that is damaged, deep or huge. */
#include <assert.h>
#include <criterion/criterion.h>
#include <string.h>

#include "base/text.h"
#include "lang/script.h"

static void expect_bytes(const char *text, size_t length, const char *part) {
  Fixture fixture;
  fixture_open(&fixture, NULL, 0);
  bool ok = fixture_compile(&fixture, "a.hansa", text, length);
  cr_expect(part == NULL ? ok : strstr(fixture_error(&fixture), part) != NULL,
            "%.200s\nexpected: %s\nfound: %s", text, part != NULL ? part : "no error",
            fixture_error(&fixture));
  fixture_close(&fixture);
}

/* A NULL part expects no error. */
static void expect(const char *text, const char *part) { expect_bytes(text, strlen(text), part); }

Test(source, reads_files_as_editors_save_them) {
  cr_assert_eq(script_check("a.hansa",
                            "\xEF\xBB\xBFlet a = 1\r\n\tlet b =\u00A02 # Größe, 重み, “x”\r\n"
                            "let c = 3\rlet d = 4 # caf\xE9\n# [a, b, c, d] => [1, 2, 3, 4]"),
               1);
  expect("", NULL);
  expect("# only a comment", NULL);
  expect_bytes("\xFF\xFEl\0e\0t\0", 8, "UTF-16");
}

Test(source, counts_lines_and_columns_whatever_ends_a_line) {
  expect("\xEF\xBB\xBFlet a = b", "a.hansa:1:9:");
  expect("let a = 1\r\n\r\n\tlet b = c\r\n", "a.hansa:3:10:");
  expect("let a = 1\r\rlet b = c\r", "a.hansa:3:9:");
  expect("let a = (\"重み\", b)", "  1 | let a = (\"重み\", b)\n    |                  ^\n");
}

Test(source, names_what_other_tools_and_languages_put_in) {
  static const char *const cases[][2] = {
      {"let a = “text”", "a curly quote"},
      {"let a = \"text”", "not with a curly quote"},
      {"let a = 'text'", "double quotes"},
      {"let a = 1 − 2", "minus sign"},
      {"let größe = 1", "ASCII"},
      {"let a = true && false", "write 'and'"},
      {"// note\nlet a = 1", "comments start with '#'"},
      {"fn f(x) { return x }", "drop 'return'"},
      {"fn f(x) { x += 1 }", "values never change"},
      {"fn f(x) { x = 1 }", "values never change"},
      {"fn f(x) { if x = 1 { 1 } else { 2 } }", "'=='"},
      {"fn f(x) { 0 < x < 1 }", "a < b and b < c"},
      {"fn f(x) { let y = x }", "a block ends with the value"},
      {"fn f(x) { (x, 1\n}", "1:11: error[unclosed]"},
      {"fn f(x) {\n  x\npub fn g() { 1 }", "1:9: error[unclosed]"},
      {"pub fn f(x: flaot32) { x }", "float32"},
      {"let a = 99999999999999999999", "too large"},
      {"let a = b\nlet b = 1", "error[order]"},
      {"fn f() { b }\nlet a = f()\nlet b = 1", "error[order]"},
      {"let a = 1\nfn a() { 2 }", "already declared on line 1"},
      {"setting a = (1, 2)", "a setting cannot be"},
      {"import training_program", "is internal"},
      {"import helpers", "write import \"helpers.hansa\" as helpers"},
      {"import preldue", "did you mean 'prelude'?"},
      {"import \"nowhere.hansa\" as n", "no file 'nowhere.hansa'"},
      {"import \"" HANSA_SOURCE_ROOT "/tests/unit/lang/programs/parts/cycle.hansa\" as c",
       "imports itself"},
  };
  for (size_t i = 0; i < COUNT_OF(cases); i++) expect(cases[i][0], cases[i][1]);
}

Test(source, shows_the_chain_of_calls) {
  expect("fn inner(x) { x.a }\nfn outer(x) { inner(x) }\npub fn main() { outer(1) }",
         "note: in inner, called at a.hansa:2:15\n  note: in outer, called at a.hansa:3:17");
}

/* start, then `count` times open, then middle, then `count` times close, then end. */
typedef struct {
  const char *start, *open, *middle, *close, *end;
} Repeat;

static char *repeat(Repeat shape, size_t count) {
  Text text = {0};
  text_add(&text, "%s", shape.start);
  for (size_t i = 0; i < count; i++) text_add(&text, "%s", shape.open);
  text_add(&text, "%s", shape.middle);
  for (size_t i = 0; i < count; i++) text_add(&text, "%s", shape.close);
  text_add(&text, "%s", shape.end);
  return text_finish(&text, &(Error){0});
}

Test(source, refuses_deep_nesting) {
  static const Repeat shapes[] = {
      {"let a = ", "(", "1", ")", ""},
      {"let a = ", "[", "1", "]", ""},
      {"let a = ", "{", "1", "}", ""},
      {"let a = ", "-", "1", "", ""},
      {"let a = ", "not ", "true", "", ""},
      {"let a = ", "1 ** ", "1", "", ""},
      {"let a = ", "abs(", "1", ")", ""},
      {"let a = ", "fn() {", "1", "}", ""},
      {"let a = ", "if ", "true", " {true} else {true}", ""},
      {"let a = ", "for x in ", "[]", " {x}", ""},
      {"let a = ", "while false with x = ", "1", " {x}", ""},
      {"fn f(", "(", "x", ",)", ") {x}"},
      {"fn f(x: ", "<", "int32", ">", ") {x}"},
  };
  for (size_t i = 0; i < COUNT_OF(shapes); i++) {
    char *text = repeat(shapes[i], 50000);
    expect(text, "error[limit]");
    memory_free(text);
  }
}

Test(source, refuses_recursion_through_every_construct) {
  static const char *const bodies[] = {
      "f(x)",
      "if x > 0 { f(x) } else { x }",
      "for y in unstack(iota(2)) { f(x) }",
      "while true with y = x { f(y) }",
      "grad(f)(x)",
      "map_leaves(f, ((((((((x,),),),),),),),))",
      "map_leaves(fn(y) { f((((((((((((((((y,),),),),),),),),),),),),),),)) }, x)",
      "{ let g: (float32 -> float32) = f; g(x) }",
      "(fn(y = f(x)) { y })()",
      "(for i in range(9999) with g = sin { grad(g) })(x)",
      "1 + (1 + (1 + (1 + (1 + (1 + (1 + (1 + (1 + [[[[abs(f(x))]]]]))))))))"};
  for (size_t i = 0; i < COUNT_OF(bodies); i++) {
    char *text = repeat(
        (Repeat){"pub fn main(x: float32) { f(x) }\nfn f(x) { ", "", bodies[i], "", " }"}, 0);
    expect(text, "error[limit]");
    memory_free(text);
  }
  expect("pub fn f(x: float32) { f }", "error[limit]");
  expect("pub fn f() { (f,) }", "error[limit]");
}

/* Steps and bytes are exact, where a clock is not. */
static size_t compile_cost(Repeat shape, size_t count) {
  char *text = repeat(shape, count);
  Fixture fixture;
  fixture_open(&fixture, NULL, 0);
  cr_assert(fixture_compile(&fixture, "a.hansa", text, strlen(text)), "%s",
            fixture_error(&fixture));
  size_t cost = fixture.builder.steps + fixture.arena.byte_count / 64;
  fixture_close(&fixture);
  memory_free(text);
  return cost;
}

Test(source, long_programs_cost_in_proportion) {
  static const Repeat shapes[] = {
      {"pub fn f(x: float32) { x", " + x", "", "", " }"},
      {"pub fn f(x: float32) {\n", "let x = x * 2\n", "x", "", " }"},
      {"pub fn f(x: float32) { ", "if false { 0 } else ", "{ x }", "", " }"},
      {"pub fn f(x: float32) { (", "sin(x), ", "", "", ") * x }"},
      {"pub fn f() { [", "1.5, ", "", "", "] }"},
      {"fn g(x) { g }\npub fn f() { let h = g", "(1)", "; 1", "", " }"},
  };
  for (size_t i = 0; i < COUNT_OF(shapes); i++)
    cr_expect_leq(compile_cost(shapes[i], 10000), 10 * compile_cost(shapes[i], 1000), "%s",
                  shapes[i].open);
}

/* Whatever happens, a failure has a name, a message and a place. */
static void survive(const char *text, size_t length) {
  Fixture fixture;
  fixture_open(&fixture, NULL, 0);
  if (!fixture_compile(&fixture, "a.hansa", text, length)) {
    const Error *error = &fixture.error;
    bool placed = error->position[0] != '\0' || memchr(text, '\0', length) != NULL;
    cr_assert(error->name != NULL && error->message[0] != '\0' && placed, "%s\nfrom: %.*s",
              fixture_error(&fixture), (int)length, text);
  }
  fixture_close(&fixture);
}

/* The lines that are not comments. */
static char *read_code(const char *path) {
  char *whole = script_read(path), *rest = whole;
  Text code = {0};
  for (char *line; (line = strsep(&rest, "\n")) != NULL;)
    if (*line != '#' && *line != '\0') text_add(&code, "%s\n", line);
  memory_free(whole);
  return text_finish(&code, &(Error){0});
}

/* Puts one word, or one sign, of the text in the place of another. */
static void mutate(const char *text, uint64_t seed, Text *mutant) {
  static const char letters[] = "abcdefghijklmnopqrstuvwxyz_0123456789";
  size_t length = strlen(text), starts[2], lengths[2];
  assert(length > 0);
  for (uint64_t i = 0; i < 2; i++) {
    size_t at = hash_bytes((uint64_t[]){seed, i}, 2 * sizeof seed) % length;
    while (at > 0 && strchr(letters, text[at]) && strchr(letters, text[at - 1])) at--;
    size_t word = strspn(text + at, letters);
    starts[i] = at;
    lengths[i] = word > 0 ? word : 1;
  }
  text_add_bytes(mutant, text, starts[0]);
  text_add_bytes(mutant, text + starts[1], lengths[1]);
  text_add(mutant, "%s", text + starts[0] + lengths[0]);
}

Test(source, survives_truncation_and_mutation) {
  static const char *const paths[] = {
      "tests/unit/lang/programs/control.hansa", "tests/unit/lang/programs/functions.hansa",
      "tests/unit/lang/programs/gradients.hansa", "tests/unit/lang/programs/placements.hansa",
      "tests/unit/lang/programs/values.hansa"};
  for (size_t i = 0; i < COUNT_OF(paths); i++) {
    char *text = read_code(paths[i]);
    for (size_t length = i % 3, whole = strlen(text); length < whole; length += 3)
      survive(text, length);
    for (uint64_t seed = 0; seed < 600; seed++) {
      Text mutant = {0};
      mutate(text, seed, &mutant);
      survive(mutant.items, mutant.count);
      memory_free(mutant.items);
    }
    memory_free(text);
  }
}

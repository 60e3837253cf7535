/* The programs in the manual and in examples/ do what they say. */
#include <criterion/criterion.h>
#include <glob.h>
#include <string.h>

#include "lang/script.h"

/* Cuts out the next fenced block of that language, and moves past it. NULL if there is none. */
static char *next_block(char **rest, const char *opening) {
  char *block = strstr(*rest, opening);
  if (block == NULL) return NULL;
  block += strlen(opening);
  char *end = strstr(block, "\n```\n");
  cr_assert_not_null(end);
  *end = '\0';
  *rest = end + strlen("\n```\n");
  return block;
}

static void expect_error(const char *program, const char *expected) {
  Fixture fixture;
  Workspace *workspace = fixture_open(&fixture, NULL, 0);
  module_compile(workspace, module_from_text(workspace, "example.hansa", program, strlen(program)),
                 NULL);
  cr_expect_str_eq(fixture_error(&fixture), expected, "%s\ngives:\n%s", program, fixture.rendered);
  fixture_close(&fixture);
}

static void check_page(const char *path) {
  char *page = script_read(path), *rest = page;
  size_t count = 0;
  for (const char *program; (program = next_block(&rest, "```hansa\n")) != NULL; count++)
    cr_expect_gt(script_check(path, program), 0, "this example shows no result:\n%s", program);
  cr_expect_gt(count, 0);
  memory_free(page);
}

Test(manual, language) { check_page("docs/language.md"); }
Test(manual, library) { check_page("docs/library.md"); }

Test(manual, errors) {
  char *page = script_read("docs/errors.md"), *rest = page;
  size_t count = 0;
  for (const char *program; (program = next_block(&rest, "```hansa\n")) != NULL; count++) {
    expect_error(program, next_block(&rest, "```text\n"));
    expect_error(next_block(&rest, "```hansa\n"), "");
  }
  cr_expect_gt(count, 20);
  memory_free(page);
}

Test(manual, examples) {
  glob_t found;
  cr_assert_eq(glob(HANSA_SOURCE_ROOT "/examples/*.hansa", 0, NULL, &found), 0);
  for (size_t i = 0; i < found.gl_pathc; i++) {
    const char *path = found.gl_pathv[i] + strlen(HANSA_SOURCE_ROOT "/");
    cr_expect_gt(script_check_file(path), 0, "%s shows no result", path);
  }
  globfree(&found);
}

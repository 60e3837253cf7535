/* Declares an option: its name and help, the values that it takes, and the field of a typed request
 * that it fills. The command line, Python, the man page and the reference all read these
 * declarations.
 *
 * To add an option, add a field to a request and an entry to its group. */
#ifndef HANSA_JOBS_OPTION_H
#define HANSA_JOBS_OPTION_H

#include <stddef.h>

#include "data/options.h"

typedef enum {
  FIELD_NONE,
  FIELD_BOOL,
  FIELD_UINT32,
  FIELD_UINT64,
  FIELD_DOUBLE,
  FIELD_TEXT,
  FIELD_NAMES
} FieldKind;

/* What a coordinator may do with an option, at a site. */
typedef enum {
  REACH_NONE,   /* it is never sent */
  REACH_REPEAT, /* it may only say what the site has said */
  REACH_ROWS,   /* it chooses rows or columns, which a strict site does not allow */
  REACH_FREE
} Reach;

/* What a run's record does with an option. */
typedef enum {
  RECORD_FIXED,  /* it can change the model, so --resume refuses another value */
  RECORD_FREE,   /* it is recorded, and --resume may change it */
  RECORD_NOTHING /* it says where or how one command runs */
} Recording;

typedef enum { FILE_NONE, FILE_READ, FILE_WRITTEN } FileUse;

/* What a path names. Each but the first may be a folder, whose own files jobs/files.c lists. */
typedef enum {
  A_FILE,
  A_DATA_SET,
  A_RUN,
  A_PROGRAM,
  A_FORM,
  A_KEY_FOLDER,
  A_STATE_FOLDER,
  A_HUB_FOLDER
} FileKind;

typedef struct {
  HansaOption info;
  double least, most; /* of an integer or a number */
  size_t offset;
  size_t given_end; /* where a bool ends that says whether it was given, or 0 */
  /* For a run that was saved before the option existed: the value that gives the behaviour which it
   * had. It is needed only where the default does not. */
  const char *earlier_value;
  FieldKind field;
  Reach reach;
  Recording recording;
  FileUse file_use;
  FileKind file_kind;
  bool names_part;      /* of a training, which may be the caller's own code */
  bool usually_has_one; /* it is repeatable, but a single value is recorded as text */
} Option;

/* Options that fill the fields of one struct. */
typedef struct {
  const Option *options;
  size_t count;
} OptionGroup;

/* A command's request is a struct. An array of these, which ends with {0}, says where in it each
 * group's struct lies. The help lists the options in that order. */
typedef struct {
  const OptionGroup *group;
  size_t offset;
} RequestPart;

/* An entry has one of these kinds. A placeholder with a | in it lists the only values allowed. */
#define KIND(kind_, name_, placeholder_, default_)                                                 \
  .info.kind = HANSA_OPTION_##kind_, .info.name = (name_), .info.placeholder = (placeholder_),     \
  .info.default_value = (default_)
#define FLAG(name) KIND(FLAG, name, NULL, NULL)
#define TEXT(name, placeholder, fallback) KIND(TEXT, name, placeholder, fallback)
#define TEXTS(name, placeholder) TEXT(name, placeholder, NULL), .info.repeatable = true
#define INTEGER(name, fallback, least_, most_)                                                     \
  KIND(INTEGER, name, "N", fallback), .least = (least_), .most = (most_)
#define NUMBER(name, most_) KIND(NUMBER, name, "X", NULL), .most = (most_)

/* Then its field, which is 0 or NULL if the option has no value. A field that is an enum gets the
 * place of the choice, and a text field gets any value as it was typed. */
#define FIELD(Type, member)                                                                        \
  .offset = offsetof(Type, member), \
  .field = _Generic(((Type *)0)->member, bool: FIELD_BOOL, uint32_t: FIELD_UINT32, uint64_t: FIELD_UINT64, \
                    double: FIELD_DOUBLE, const char *: FIELD_TEXT, Names: FIELD_NAMES)
#define GIVEN(Type, member) .given_end = (offsetof(Type, member) + sizeof(bool))
#define REQUIRED .info.required = true

/* If its values are paths, which way they go. No command then starts with an output that would
 * replace an input or another output. */
#define READS(kind) .file_use = FILE_READ, .file_kind = (kind)
#define WRITES(kind) .file_use = FILE_WRITTEN, .file_kind = (kind)

/* And last its help. */
#define HELP(section_, help_) .info.section = (section_), .info.help = (help_)
#define ARGUMENT(help) HELP("Arguments", help), .info.positional = true

/* The options that a command's help leads with. Each command names its own, since an option that
 * several share, such as --client-column, is needed in some of them and rare in others. */
#define COMMON(...) ((const char *const[]){__VA_ARGS__, NULL})

/* NULL past the last. */
const Option *option_at(const RequestPart *request, size_t index);
/* NULL if there is none of that name. */
const Option *option_named(const RequestPart *request, const char *name);

static inline bool group_holds(const OptionGroup *group, const Option *option) {
  for (size_t i = 0; i < group->count; i++)
    if (&group->options[i] == option) return true;
  return false;
}

/* Refuses a value that the option does not take. */
bool option_check_value(const Option *option, const char *value, Error *error);
/* Whether two values mean the same, however their numbers are written. NULL is the default. */
bool option_values_agree(const Option *option, const char *first, const char *second);
/* Fills its field in the group's struct, from values that have been checked. It borrows them. */
void option_fill(const Option *option, Names values, void *fields);

#endif

#include "data/table/readings.h"

#include "formats/json.h"

const char *const doubtful_markers[DOUBTFUL_MARKER_COUNT] = {"NA", "-"};

/* That a few cells have a marker would be a fact about those few. */
static MarkerUse find_use(const SiteLimits *site, const ColumnReader *reader, unsigned bit) {
  size_t cells = reader->evidence.markers[bit];
  bool is_common = cells > 0 && cells >= site->min_rows;
  if ((convention_shown_markers(&reader->convention, &reader->evidence) |
       reader->convention.word_markers) &
      bit)
    return is_common ? MARKER_IS_WORD : MARKER_WOULD_BE_WORD;
  return is_common ? MARKER_IS_MISSING : MARKER_UNTOLD;
}

bool readings_add(const SiteLimits *site, const ColumnReader *reader, Error *error) {
  if (site == NULL || site->readings == NULL) return true;
  json_object *entry = json_attach(site->readings, NULL, json_object_new_object(), error);
  if (!json_attach_text(entry, "column", reader->name, error)) return false;
  for (size_t i = 0; i < DOUBTFUL_MARKER_COUNT; i++) {
    MarkerUse use = find_use(site, reader, marker_bit(doubtful_markers[i]));
    if (use != MARKER_UNTOLD &&
        json_attach(entry, doubtful_markers[i], json_object_new_int((int)use), error) == NULL)
      return false;
  }
  const NumbersMet *met = &reader->numbers;
  return (met->unit.text == NULL && met->plain.text == NULL) ||
         json_attach_text(entry, "unit", met->unit.text != NULL ? number_unit(met->unit.text) : "",
                          error);
}

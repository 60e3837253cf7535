#include "data/cells/places.h"

#include <string.h>

enum { LETTERS = 26, PLACES_FOR_A_STRAY = 10 };

void place_codes_add_word(PlaceCodes *places, const char *word) {
  unsigned first = (unsigned)(word[0] | 0x20) - 'a',
           second = first < LETTERS ? (unsigned)(word[1] | 0x20) - 'a' : LETTERS;
  if (second < LETTERS && word[2] == '\0')
    places->pairs[first] |= 1U << second;
  else
    places->has_other_word = true;
}

bool place_codes_are_shown(const PlaceCodes *places) {
  /* Those of ISO 3166, the continents' and UK. */
  static const char codes[] =
      "AD AE AF AI AL AN AO AQ AT AU AW AX AZ BA BB BD BE BF BG BH BI BJ BL BM BN BO BQ BR BS "
      "BT BV BW BY BZ CA CD CF CH CI CK CL CM CN CO CU CV CW CX CY CZ DE DJ DK DM DO DZ EC EE "
      "EG EH ES ET EU FI FJ FK FM FO FR GA GB GD GE GF GH GI GL GM GN GP GQ GR GS GT GU GW GY "
      "HK HM HN HR HT HU ID IE IL IO IQ IR IS IT JE JM JO JP KE KG KH KI KM KN KP KR KW KY KZ "
      "LA LB LC LI LK LR LS LT LU LV LY MA MC ME MF MH MK MM MN MO MP MQ MT MU MV MW MX MY MZ "
      "NC NF NG NI NL NP NU NZ OC OM PA PE PF PG PH PK PL PN PS PW PY QA RE RO RS RU RW SA SB "
      "SE SG SH SJ SK SL SM SN SO ST SV SX SY SZ TC TD TF TG TH TJ TK TL TM TN TO TR TV TW TZ "
      "UA UG UK UM US UY UZ VA VC VE VG VI VN VU WF WS XK YE YT ZA ZM ZW ";
  /* Countries too, but as often answers, times, wards, routes, responses or genotypes. */
  static const char doubtful[] =
      "AG AM AR AS CC CG CR ER GG IM IN MD MG ML MR MS NE NO NR PM PR PT SC SD SI SR SS TT ";
  size_t known = 0, strays = places->has_other_word;
  for (int first = 0; first < LETTERS; first++)
    for (int second = 0; places->pairs[first] >> second != 0; second++) {
      const char pair[] = {(char)('A' + first), (char)('A' + second), '\0'};
      if (places->pairs[first] >> second & 1 && strcmp(pair, "NA") != 0 &&
          strstr(doubtful, pair) == NULL)
        ++*(strstr(codes, pair) != NULL ? &known : &strays);
    }
  return known >= 2 && known >= PLACES_FOR_A_STRAY * strays;
}

/* Syntax-preserving text mutations, which byte-level mutations seldom produce. */
#ifndef SL_TESTS_FUZZ_TEXT_MUTATIONS_H
#define SL_TESTS_FUZZ_TEXT_MUTATIONS_H

#include "tests/fuzz/fuzz.h"

/* Replaces a number with a boundary value. */
void fuzz_mutate_number(sl_buffer *text, sl_random *random);
/* Replaces a number, or sets an extra field in one of a layer's nested messages. */
void fuzz_mutate_layer(sl_buffer *text, sl_random *random);

#endif

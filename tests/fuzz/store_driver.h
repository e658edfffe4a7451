/* Operations that the store and bare-database targets run on the directory that they have written. */
#ifndef SL_TESTS_FUZZ_STORE_DRIVER_H
#define SL_TESTS_FUZZ_STORE_DRIVER_H

#include "common/store/salvage.h"
#include "tests/fuzz/fuzz.h"

/* Reads each record's bytes. Sets `*corrupt` on any corruption. */
sl_salvage_visitor fuzz_create_salvage_visitor(bool *corrupt);

/* Opens, lists, reads, verifies and salvages the store. Returns whether every step found it valid. */
bool fuzz_exercise_store(const char *directory);

#endif

/* The data files that fixtures.txt refers to. */
#ifndef SL_TESTS_INTEGRATION_FIELDS_FIXTURE_FILES_H
#define SL_TESTS_INTEGRATION_FIELDS_FIXTURE_FILES_H

/* Writes the files on the first call. Returns `text` with placeholders such as $images replaced by their
 * paths. */
const char *expand_fixture_placeholders(const char *text);

#endif

/* A dataset's class table (label map). Annotations refer to a class by name or by number. */
#ifndef SL_DATASETS_CLASS_TABLE_H
#define SL_DATASETS_CLASS_TABLE_H

#include <jansson.h>

#include "formats/datasets/dataset.h"

#ifndef SL_MAX_CLASSES /* The fuzzers lower it. */
#define SL_MAX_CLASSES (1 << 22)
#endif

typedef struct sl_classes {
    const char **names; /* Indexed by label. */
    size_t count, capacity;
    json_t *labels;     /* Maps names to labels, for sl_classes_find(). */
    int32_t *by_number; /* Maps class numbers to labels; if empty, a number is its label. */
    size_t number_count, number_capacity;
    size_t fixed_count;      /* Later labels are provisional, until sl_classes_finalize(). */
    size_t known_count;      /* The number of classes from an existing store. */
    const char *labels_path; /* The user's class file; no other classes are then accepted. */
    size_t first_number;     /* 1 where annotations count the background. */
    bool detection, finalized;
    sl_arena arena;
} sl_classes;

/* Initializes the table from the known classes and the user's file. Close it even on failure. */
sl_status sl_classes_open(sl_classes *classes, const sl_dataset_options *options, bool detection,
                          sl_error *err);
void sl_classes_close(sl_classes *classes);

/* Assigns `names` to the class numbers from 0; if `names` is NULL, each number is its own name. In detection,
 * number 0 is the first object class. A user's file that has all these names gives their labels; any other
 * renames them by position. */
sl_status sl_classes_assign_names(sl_classes *classes, const char *const *names, size_t count, sl_error *err);
/* Likewise from UTF-8 text with one name per line. Blank lines and surrounding whitespace are ignored. */
sl_status sl_classes_read(sl_classes *classes, const sl_source_file *file, sl_error *err);

/* The label of a name, or of an alias from a label map. */
enum { SL_NO_CLASS = -1 };
int32_t sl_classes_find(const sl_classes *classes, const char *name);

/* Assigns a class the next label, unless it has one or the user's file defines the classes. */
sl_status sl_classes_declare(sl_classes *classes, const char *name, sl_error *err);

/* These add unknown classes until the table is finalized. The caller adds the source location to errors. */
sl_status sl_classes_resolve_name(sl_classes *classes, const char *name, int32_t *label, sl_error *err);
sl_status sl_classes_resolve_number(sl_classes *classes, double number, int32_t *label, sl_error *err);

/* Sorts the classes that were added by name, which changes their labels. */
sl_status sl_classes_finalize(sl_classes *classes, sl_error *err);

#endif

/* A sparse confusion matrix: only the (label, prediction) pairs that occur take memory. */
#ifndef SL_EVALUATION_CONFUSION_MATRIX_H
#define SL_EVALUATION_CONFUSION_MATRIX_H

#include "common/base/buffer.h"

typedef struct sl_confusion_cell {
    int32_t true_label, predicted_label;
    uint64_t count;
} sl_confusion_cell;

/* A zeroed sl_confusion is empty. Free `cells` afterwards. */
typedef struct sl_confusion {
    sl_confusion_cell *cells; /* A pair may appear in several cells until they are merged. */
    size_t count, capacity;
} sl_confusion;

sl_status sl_confusion_add(sl_confusion *confusion, sl_confusion_cell cell, sl_error *err);
/* Merges duplicate pairs, and sorts by descending count. */
void sl_confusion_sort(sl_confusion *confusion);

enum { SL_MAX_MATRIX_CLASSES = 24 };

/* A dense matrix of every class or, if there are too many, of those in the most frequent errors. */
typedef struct sl_confusion_matrix {
    int32_t labels[SL_MAX_MATRIX_CLASSES]; /* Ascending. */
    size_t size;
    uint64_t counts[SL_MAX_MATRIX_CLASSES][SL_MAX_MATRIX_CLASSES + 1]; /* [label][prediction]. Column `size`
                                                                          is for all other classes. */
    uint64_t total, correct;                                           /* Over all classes. */
} sl_confusion_matrix;

/* `confusion` must be sorted. */
void sl_confusion_build_matrix(const sl_confusion *confusion, size_t class_count,
                               sl_confusion_matrix *matrix);

#endif

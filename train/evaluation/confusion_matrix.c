#include "train/evaluation/confusion_matrix.h"

#include <stdlib.h>
#include <string.h>

static int compare_pairs(const void *left, const void *right)
{
    const sl_confusion_cell *a = left, *b = right;
    return a->true_label != b->true_label ? a->true_label - b->true_label
                                          : a->predicted_label - b->predicted_label;
}

static int compare_counts_descending(const void *left, const void *right)
{
    const sl_confusion_cell *a = left, *b = right;
    return a->count != b->count ? (a->count > b->count ? -1 : 1) : compare_pairs(a, b);
}

static void merge_duplicates(sl_confusion *confusion)
{
    if (!confusion->count)
        return;
    qsort(confusion->cells, confusion->count, sizeof *confusion->cells, compare_pairs);
    sl_confusion_cell *last = confusion->cells;
    for (const sl_confusion_cell *cell = last + 1; cell < confusion->cells + confusion->count; cell++)
        if (compare_pairs(last, cell) == 0)
            last->count += cell->count;
        else
            *++last = *cell;
    confusion->count = (size_t)(last - confusion->cells) + 1;
}

sl_status sl_confusion_add(sl_confusion *confusion, sl_confusion_cell cell, sl_error *err)
{
    if (confusion->count == confusion->capacity) {
        merge_duplicates(confusion);
        /* The extra capacity keeps merging rare. */
        SL_TRY(SL_RESERVE(confusion->cells, confusion->capacity, 2 * confusion->count + 1024, err));
    }
    confusion->cells[confusion->count++] = cell;
    return SL_OK;
}

void sl_confusion_sort(sl_confusion *confusion)
{
    merge_duplicates(confusion);
    if (confusion->count)
        qsort(confusion->cells, confusion->count, sizeof *confusion->cells, compare_counts_descending);
}

/* Returns matrix->size if `label` is not in the matrix. */
static size_t find_label_index(const sl_confusion_matrix *matrix, int32_t label)
{
    size_t index = 0;
    while (index < matrix->size && matrix->labels[index] != label)
        index++;
    return index;
}

static void insert_label(sl_confusion_matrix *matrix, int32_t label)
{
    if (matrix->size == SL_MAX_MATRIX_CLASSES || find_label_index(matrix, label) < matrix->size)
        return;
    size_t index = matrix->size++;
    for (; index > 0 && matrix->labels[index - 1] > label; index--)
        matrix->labels[index] = matrix->labels[index - 1];
    matrix->labels[index] = label;
}

void sl_confusion_build_matrix(const sl_confusion *confusion, size_t class_count, sl_confusion_matrix *matrix)
{
    const sl_confusion_cell *cells = confusion->cells;
    memset(matrix, 0, sizeof *matrix);
    for (size_t label = 0; class_count <= SL_MAX_MATRIX_CLASSES && label < class_count; label++)
        insert_label(matrix, (int32_t)label);
    for (int is_correct = 0; is_correct < 2; is_correct++) {
        for (size_t i = 0; i < confusion->count; i++) {
            if ((cells[i].true_label == cells[i].predicted_label) != is_correct)
                continue;
            insert_label(matrix, cells[i].true_label);
            insert_label(matrix, cells[i].predicted_label);
        }
    }
    for (size_t i = 0; i < confusion->count; i++) {
        size_t row = find_label_index(matrix, cells[i].true_label);
        if (row < matrix->size)
            matrix->counts[row][find_label_index(matrix, cells[i].predicted_label)] += cells[i].count;
        matrix->total += cells[i].count;
        matrix->correct += cells[i].true_label == cells[i].predicted_label ? cells[i].count : 0;
    }
}

#include "train/backend/host/top_k.h"

/* `heap` is a min-heap. */
static void sift_down(sl_sort_key *heap, size_t count, size_t index, sl_sort_key entry)
{
    for (size_t child; (child = 2 * index + 1) < count; index = child) {
        child += child + 1 < count && heap[child + 1] < heap[child];
        if (entry <= heap[child])
            break;
        heap[index] = heap[child];
    }
    heap[index] = entry;
}

size_t sl_select_top_k(sl_sort_key *entries, size_t count, size_t top_k)
{
    size_t kept = SL_MIN(count, top_k);
    for (size_t index = kept / 2; index-- > 0;)
        sift_down(entries, kept, index, entries[index]);
    for (size_t i = kept; kept && i < count; i++)
        if (entries[i] > entries[0])
            sift_down(entries, kept, 0, entries[i]);
    for (size_t remaining = kept; remaining-- > 1;) {
        sl_sort_key moved = entries[remaining];
        entries[remaining] = entries[0];
        sift_down(entries, remaining, 0, moved);
    }
    return kept;
}

size_t sl_run_nms(sl_sort_key *entries, size_t count, const sl_rect *boxes, sl_nms_params nms)
{
    size_t kept = 0;
    count = sl_select_top_k(entries, count, nms.top_k < 0 ? count : (size_t)nms.top_k);
    for (size_t i = 0; i < count; i++) {
        sl_rect box = boxes[sl_sort_key_get_index(entries[i])];
        size_t kept_index = 0;
        while (kept_index < kept &&
               sl_rect_compute_iou(box, boxes[sl_sort_key_get_index(entries[kept_index])]) <= nms.threshold)
            kept_index++;
        if (kept_index < kept)
            continue;
        entries[kept++] = entries[i];
        if (nms.threshold > 0.5f)
            nms.threshold *= nms.eta;
    }
    return kept;
}

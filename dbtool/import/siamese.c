#include "dbtool/import/siamese.h"

#include <stdlib.h>

#include "common/base/random.h"

const char *const siamese_class_names[2] = {"different", "same"};

typedef struct image_set {
    sl_sample prototype;
    sl_buffer pixels, pair;
    int32_t *labels;
    size_t count, capacity;
} image_set;

static sl_status buffer_image(void *context, const sl_sample *sample, sl_error *err)
{
    image_set *set = context;
    set->prototype = (sl_sample){.source = sample->file->name,
                                 .file = sample->file,
                                 .channels = 2 * sample->channels,
                                 .height = sample->height,
                                 .width = sample->width};
    SL_TRY(SL_RESERVE(set->labels, set->capacity, set->count + 1, err));
    set->labels[set->count++] = sample->label;
    return sl_buffer_append(&set->pixels, sample->pixels.data, sample->pixels.size, err);
}

static sl_status sample_pair(image_set *set, sl_random *random, sl_sample *sample, sl_error *err)
{
    size_t size = set->pixels.size / set->count;
    uint64_t first = sl_random_next_below(random, set->count),
             second = sl_random_next_below(random, set->count);
    set->pair.size = 0;
    SL_TRY(sl_buffer_append(&set->pair, set->pixels.data + first * size, size, err));
    SL_TRY(sl_buffer_append(&set->pair, set->pixels.data + second * size, size, err));
    sample->pixels = sl_buffer_get_bytes(&set->pair);
    sample->label = set->labels[first] == set->labels[second];
    return SL_OK;
}

sl_status read_siamese_pairs(const sl_dataset *dataset, const sl_split *split, sl_sample_visitor *visit,
                             void *context, sl_error *err)
{
    image_set set = {0};
    sl_random random = {0};
    sl_status status = sl_dataset_read(dataset, split, buffer_image, &set, err);
    for (sl_sample sample = set.prototype; sample.position < set.count && status == SL_OK;
         sample.position++) {
        status = sample_pair(&set, &random, &sample, err);
        if (status == SL_OK)
            status = visit(context, &sample, err);
    }
    sl_buffer_free(&set.pixels);
    sl_buffer_free(&set.pair);
    free(set.labels);
    return status;
}

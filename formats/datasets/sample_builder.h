/* Builds and emits samples, one at a time, for a format's `walk` callback. */
#ifndef SL_DATASETS_SAMPLE_BUILDER_H
#define SL_DATASETS_SAMPLE_BUILDER_H

#include "formats/datasets/class_table.h"
#include "formats/datasets/image_resolver.h"
#include "formats/datasets/line_reader.h"

typedef struct sl_sample_builder {
    const sl_dataset *dataset;
    sl_sample sample;
    sl_resolved_file image;
    sl_image_resolver resolver;
    sl_path source; /* As listed. */
    sl_sample_box *boxes;
    size_t box_capacity;
    sl_buffer text; /* For the content of an annotation. */
    sl_sample_visitor *visit;
    void *context;
} sl_sample_builder;

sl_status sl_sample_builder_walk_split(const sl_dataset *dataset, const sl_split *split,
                                       sl_sample_visitor *visit, void *context, sl_error *err);

/* Resets the image resolver, for the paths in the file named `referrer`. */
void sl_sample_builder_reset_resolver(sl_sample_builder *builder, const char *referrer,
                                      bool ignore_directories);

/* The caller adds the source location to errors. */
sl_status sl_sample_builder_add_box(sl_sample_builder *builder, sl_sample_box box, sl_error *err);

/* Emits the sample, with `image` as its file, and starts the next. A `sample_status` other than SL_OK makes
 * the message in `err` the sample's error. A sample without a source gets the image's name, or on failure
 * `builder->source`. */
sl_status sl_sample_builder_emit(sl_sample_builder *builder, sl_status sample_status, sl_error *err);

/* The split named by a directory in `name`, else SL_DEFAULT_SPLIT. */
sl_short_text sl_get_split_name(const char *name);

#endif

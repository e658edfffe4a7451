#include "formats/datasets/sample_builder.h"

#include <stdlib.h>

#include "common/platform/process.h"

sl_status sl_sample_builder_walk_split(const sl_dataset *dataset, const sl_split *split,
                                       sl_sample_visitor *visit, void *context, sl_error *err)
{
    sl_sample_builder builder = {.dataset = dataset,
                                 .sample.label = -1,
                                 .resolver = {.images = dataset->images, .split = split->name},
                                 .visit = visit,
                                 .context = context};
    sl_status status = dataset->format->walk(&builder, split, err);
    free(builder.boxes);
    sl_buffer_free(&builder.text);
    return status;
}

void sl_sample_builder_reset_resolver(sl_sample_builder *builder, const char *referrer,
                                      bool ignore_directories)
{
    builder->resolver.referrer = referrer;
    builder->resolver.ignore_directories = ignore_directories;
    builder->resolver.has_base = false;
}

sl_status sl_sample_builder_add_box(sl_sample_builder *builder, sl_sample_box box, sl_error *err)
{
    if (builder->sample.box_count == SL_MAX_BOXES)
        return sl_fail(err, SL_INVALID,
                       "is past the limit of %d boxes for one image; check that it is the right file",
                       SL_MAX_BOXES);
    SL_TRY(SL_RESERVE(builder->boxes, builder->box_capacity, builder->sample.box_count + 1, err));
    builder->boxes[builder->sample.box_count++] = box;
    return SL_OK;
}

sl_status sl_sample_builder_emit(sl_sample_builder *builder, sl_status sample_status, sl_error *err)
{
    if (sample_status == SL_NO_MEMORY)
        return sample_status;
    if (sl_is_interrupted())
        return sl_fail(err, SL_INTERRUPTED, "interrupted");
    sl_sample sample = builder->sample;
    sl_error sample_error;
    const sl_resolved_file *image = &builder->image;
    if (!sample.source)
        sample.source = image->file.name ? image->file.name : builder->source.text;
    if (image->file.name && image->index != SL_UNLISTED && !builder->dataset->classes->finalized)
        builder->dataset->images->used[image->index] = true;
    sample.file = &image->file;
    sample.boxes = builder->boxes;
    if (sample_status != SL_OK) {
        sample_error = *err;
        sample =
            (sl_sample){.source = sample.source, .position = sample.position, .error = sample_error.message};
    }
    sl_status status = builder->visit(builder->context, &sample, err);
    builder->sample = (sl_sample){.position = sample.position + 1, .label = -1};
    builder->image.file.name = nullptr;
    return status;
}

sl_short_text sl_get_split_name(const char *name)
{
    sl_short_text split = sl_find_split_in_path(name);
    return *split.text ? split : (sl_short_text){SL_DEFAULT_SPLIT};
}

#include "formats/datasets/sample.h"

#include <string.h>

static const struct {
    const char *name, *description;
} warnings[SL_WARNING_KIND_COUNT] = {
    [SL_WARNING_NO_OBJECTS] = {"no_objects", "images have no objects"},
    [SL_WARNING_NO_ANNOTATION] = {"no_annotation", "images have no annotation file, and so no boxes"},
    [SL_WARNING_NO_SPLIT] = {"no_split", "images are in no split or class and were left out"},
    [SL_WARNING_SIZE_MISMATCH] = {"size_disagrees",
                                  "images are not of the size that their annotation states"},
    [SL_WARNING_EXIF_ROTATED] = {"exif_rotated",
                                 "images are rotated or mirrored by EXIF, and are used upright"},
    [SL_WARNING_FRAME_ASSUMED] =
        {"frame_assumed",
         "rotated images do not show the orientation in which they were labelled (see --box-frame)"},
    [SL_WARNING_BOX_REVERSED] = {"reversed_boxes", "boxes had their corners reversed and were fixed"},
    [SL_WARNING_BOX_CLIPPED] = {"clipped_boxes", "boxes overflowed their image and were clipped"},
    [SL_WARNING_BOX_DROPPED] = {"dropped_boxes", "boxes were empty and were dropped"},
};

const char *sl_sample_warning_get_name(sl_sample_warning warning)
{
    return warnings[warning].name;
}

const char *sl_sample_warning_get_description(sl_sample_warning warning)
{
    return warnings[warning].description;
}

typedef struct arena_copier {
    sl_arena *arena;
    bool failed;
} arena_copier;

static void *copy_bytes(arena_copier *copier, const void *data, size_t size)
{
    void *copy = size ? sl_arena_alloc(copier->arena, size, 1) : nullptr;
    copier->failed |= size && !copy;
    return copy ? memcpy(copy, data, size) : nullptr;
}

static const char *copy_string(arena_copier *copier, const char *text)
{
    return text ? copy_bytes(copier, text, strlen(text) + 1) : nullptr;
}

sl_status sl_sample_copy(const sl_sample *sample, sl_arena *arena, sl_sample *copy, sl_error *err)
{
    arena_copier copier = {arena, false};
    *copy = *sample;
    copy->source = copy_string(&copier, sample->source);
    copy->id = copy_string(&copier, sample->id);
    copy->error = copy_string(&copier, sample->error);
    copy->pixels.data = copy_bytes(&copier, sample->pixels.data, sample->pixels.size);
    copy->tokens = copy_bytes(&copier, sample->tokens, sample->token_count * sizeof *sample->tokens);
    copy->boxes = copy_bytes(&copier, sample->boxes, sample->box_count * sizeof *sample->boxes);
    if (sample->file) {
        sl_source_file file = *sample->file;
        file.name = copy_string(&copier, file.name);
        file.display_name = copy_string(&copier, file.display_name);
        file.path = copy_string(&copier, file.path);
        copy->file = copy_bytes(&copier, &file, sizeof file);
    }
    return copier.failed ? sl_fail_memory(err) : SL_OK;
}

#include "train/export/metadata.h"

#include <stdlib.h>
#include <string.h>

#include "common/base/json_builders.h"
#include "common/base/log.h"
#include "formats/caffe/text/printer.h"

sl_status sl_export_get_input_mean(const sl_deployment *deployment, sl_arena *arena, sl_mean *mean,
                                   sl_error *err)
{
    sl_byte_normalization rule;
    SL_TRY(sl_transform_get_byte_normalization(&deployment->transform, &rule, err));
    sl_image_shape input = deployment->transform.output;
    size_t channels = (size_t)input.channels, pixels = rule.period / channels;
    *mean = (sl_mean){input.channels, pixels > 1 ? input.height : 1, pixels > 1 ? input.width : 1,
                      sl_arena_alloc(arena, rule.period, sizeof(float))};
    for (size_t i = 0; mean->values && i < rule.period; i++)
        mean->values[i % channels * pixels + i / channels] = rule.mean[i];
    free(rule.mean);
    return mean->values ? SL_OK : sl_fail_memory(err);
}

/* Uses the shortest decimal form of the float, not its expansion as a double. */
static json_t *float_to_json(float value)
{
    return json_real(strtod(sl_format_float(value, true).text, nullptr));
}

/* Returns nested lists, or a number if `axes` is 0. Advances *values past the values consumed. */
static json_t *array_to_json(const float **values, const int *sizes, int axes)
{
    if (axes == 0)
        return float_to_json(*(*values)++);
    json_t *list = json_array();
    for (int i = 0; i < sizes[0]; i++)
        list = sl_json_append(list, array_to_json(values, sizes + 1, axes - 1));
    return list;
}

static const char *get_enum_name(const ProtobufCEnumDescriptor *type, int value)
{
    const ProtobufCEnumValue *enum_value = protobuf_c_enum_descriptor_get_value(type, value);
    return enum_value ? enum_value->name : "";
}

static json_t *resize_to_json(const sl_transform *transform)
{
    const Caffe__RandomResizedCropParameter *crop =
        transform->geometry_settings.transform->random_resized_crop;
    const Caffe__ResizeParameter *resize = transform->geometry_settings.transform->resize_param;
    if (crop)
        return json_pack("{ss si si ss so}", "mode", "CENTER_SQUARE", "height", (int)crop->size, "width",
                         (int)crop->size, "interpolation", "LINEAR", "fraction",
                         float_to_json(crop->test_fraction));
    if (!resize)
        return json_null();
    bool pads = resize->resize_mode == CAFFE__RESIZE_PARAMETER__RESIZE_MODE__FIT_LARGE_SIZE_AND_PAD;
    const float *pad_values = transform->pad_values;
    json_t *result =
        json_pack("{ss si si ss}", "mode",
                  get_enum_name(&caffe__resize_parameter__resize_mode__descriptor, resize->resize_mode),
                  "height", (int)resize->height, "width", (int)resize->width, "interpolation",
                  resize->n_interp_mode
                      ? get_enum_name(&caffe__resize_parameter__interp_mode__descriptor, *resize->interp_mode)
                      : "LINEAR");
    if (pads &&
        json_object_update_new(
            result, json_pack("{ss so}", "pad_mode",
                              get_enum_name(&caffe__resize_parameter__pad_mode__descriptor, resize->pad_mode),
                              "pad_value", array_to_json(&pad_values, &transform->output.channels, 1)))) {
        json_decref(result);
        return nullptr;
    }
    return result;
}

/* Releases `value`. */
static sl_status add_entry(sl_export_metadata *metadata, const char *key, json_t *value, sl_arena *arena,
                           sl_error *err)
{
    size_t flags = JSON_ENCODE_ANY | JSON_ENSURE_ASCII | JSON_REAL_PRECISION(9);
    char *text = json_dumps(value, flags),
         *copy = text ? sl_arena_strndup(arena, text, strlen(text)) : nullptr;
    free(text);
    json_decref(value);
    metadata->entries[metadata->count++] = (sl_export_metadata_entry){key, copy};
    return copy ? SL_OK : sl_fail_memory(err);
}

static sl_status add_mean(const sl_deployment *deployment, sl_export_metadata_options options,
                          sl_arena *arena, sl_export_metadata *metadata, sl_error *err)
{
    if (options.mean_file)
        return add_entry(metadata, "mean_file", sl_json_from_string(options.mean_file), arena, err);
    sl_mean mean = {deployment->transform.output.channels, 1, 1, deployment->transform.zeros};
    if (!options.net_normalizes)
        SL_TRY(sl_export_get_input_mean(deployment, arena, &mean, err));
    const float *values = mean.values;
    return add_entry(metadata, "mean",
                     array_to_json(&values, (int[]){mean.channels, mean.height, mean.width}, 3), arena, err);
}

static sl_status add_preprocessing(const sl_deployment *deployment, sl_export_metadata_options options,
                                   sl_arena *arena, sl_export_metadata *metadata, sl_error *err)
{
    const Caffe__TransformationParameter *preprocessing = deployment->transform.geometry_settings.transform;
    sl_image_shape input = deployment->transform.output;
    if (preprocessing->noise_param)
        sl_log("Warning: the net was trained with a noise_param, which the export does not describe");
    if (input.channels == 1 || input.channels == 3)
        SL_TRY(add_entry(metadata, "colors",
                         json_string(input.channels == 1       ? "GRAY"
                                     : deployment->options.rgb ? "RGB"
                                                               : "BGR"),
                         arena, err));
    SL_TRY(add_entry(metadata, "resize", resize_to_json(&deployment->transform), arena, err));
    SL_TRY(add_entry(metadata, "crop", json_pack("{si si}", "height", input.height, "width", input.width),
                     arena, err));
    SL_TRY(add_mean(deployment, options, arena, metadata, err));
    return add_entry(metadata, "scale", float_to_json(options.net_normalizes ? 1 : preprocessing->scale),
                     arena, err);
}

sl_status sl_export_metadata_build(const sl_deployment *deployment, sl_export_metadata_options options,
                                   sl_arena *arena, sl_export_metadata *metadata, sl_error *err)
{
    *metadata = (sl_export_metadata){0};
    if (deployment->has_image_input)
        SL_TRY(add_preprocessing(deployment, options, arena, metadata, err));
    if (!deployment->class_count)
        return SL_OK;
    json_t *names = json_array();
    for (size_t i = 0; i < deployment->class_count; i++)
        names = sl_json_append(
            names, sl_json_from_string(deployment->class_names[i] ? deployment->class_names[i] : ""));
    return add_entry(metadata, "class_names", names, arena, err);
}

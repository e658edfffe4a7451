#include "train/cli/deployment_options.h"

#include <stdlib.h>

/* --mean is a list of numbers, or else a file path. */
static void parse_mean(deployed_net *d)
{
    char *end = (char *)d->mean;
    size_t count = 0;
    for (const char *at = d->mean; at && count < SL_COUNT(d->mean_values);
         at = *end == ',' ? end + 1 : nullptr)
        d->mean_values[count++] = strtof(at, &end);
    bool is_numeric = end && end != d->mean && !*end;
    d->options.mean_values = d->mean_values;
    d->options.mean_count = is_numeric ? count : 0;
    d->options.mean_file = is_numeric ? nullptr : d->mean;
}

sl_status open_deployed_net(deployed_net *d, const shared_options *shared, sl_error *err)
{
    sl_batch_shape *shape = &d->net.shape;
    if (d->shape)
        SL_TRY(parse_shape(d->shape, shape, err));
    sl_model_options model;
    SL_TRY(open_cli_net(&d->net, shared, CAFFE__PHASE__TEST, &model, err));
    d->options.source = model.source;
    d->options.device = model.device;
    d->options.classes = model.classes;
    d->options.shape = (sl_image_shape){shape->channels, shape->height, shape->width};
    d->options.scale = (float)d->scale;
    parse_mean(d);
    return SL_OK;
}

sl_status read_deployed_labels(deployed_net *d, bool is_detector, sl_error *err)
{
    return sl_classes_open(&d->classes, &(sl_dataset_options){.labels = d->labels}, is_detector, err);
}

void close_deployed_net(deployed_net *d)
{
    sl_classes_close(&d->classes);
    close_cli_net(&d->net);
}

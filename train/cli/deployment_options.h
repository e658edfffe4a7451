/* Options and setup shared by the inference commands, `predict` and `export`. */
#ifndef SL_CLI_DEPLOYMENT_OPTIONS_H
#define SL_CLI_DEPLOYMENT_OPTIONS_H

#include "formats/datasets/class_table.h"
#include "train/cli/net_options.h"
#include "train/predict/deployment.h"

/* Zero it and set the option fields before opening. */
typedef struct deployed_net {
    cli_net net;
    const char *labels, *mean, *shape;
    double scale;
    float mean_values[4];
    sl_deployment_options options;
    sl_classes classes;
} deployed_net;

// clang-format off
#define DEPLOYED_NET_OPTIONS(d)                                                                              \
    {"model", "FILE", "the net's prototxt: for deployment, testing or training", .text = &(d).net.path,      \
     .required = true},                                                                                      \
    {"weights", "FILE", "the .caffemodel", .text = &(d).options.weights, .required = true},                  \
    {"labels", "FILE", "class names: one a line, or a labelmap.prototxt", .text = &(d).labels},              \
    {"mean", "B,G,R|FILE", "subtract these values (R,G,B with --rgb), or this .binaryproto",                 \
     .text = &(d).mean},                                                                                     \
    {"scale", "X", "then multiply by this", .number = &(d).scale},                                           \
    {"rgb", nullptr, "feed red, green, blue instead of Caffe's reverse order", .flag = &(d).options.rgb},       \
    {"shape", "C,H,W", "the size of the net's input, in place of its own", .text = &(d).shape},              \
    NET_STATE_OPTIONS((d).net)
// clang-format on

/* Reads the net and completes d->options. Close it even after a failure. */
sl_status open_deployed_net(deployed_net *d, const shared_options *shared, sl_error *err);
/* Fills d->classes from the file that --labels names. */
sl_status read_deployed_labels(deployed_net *d, bool is_detector, sl_error *err);
void close_deployed_net(deployed_net *d);

#endif

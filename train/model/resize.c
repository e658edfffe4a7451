#include "train/model/resize.h"

#include <string.h>

bool sl_net_resize_input_layers(Caffe__NetParameter *net, sl_batch_shape images)
{
    const int64_t new_sizes[3] = {images.channels, images.height, images.width};
    int64_t old_sizes[3];
    bool found = false;
    for (size_t i = 0; i < net->n_layer; i++) {
        const Caffe__InputParameter *input = net->layer[i]->input_param;
        for (size_t at = 0; input && at < input->n_shape; at++) {
            if (input->shape[at]->n_dim != 4)
                continue;
            int64_t *sizes = input->shape[at]->dim + 1;
            if (!found)
                memcpy(old_sizes, sizes, sizeof old_sizes);
            found = true;
            if (memcmp(sizes, old_sizes, sizeof old_sizes) == 0)
                memcpy(sizes, new_sizes, sizeof new_sizes);
        }
    }
    return found;
}

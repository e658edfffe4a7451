/* The fillers of a DummyData layer. */
#ifndef SL_LAYERS_DUMMY_DATA_H
#define SL_LAYERS_DUMMY_DATA_H

#include "formats/caffe/schema/net.pb-c.h"

/* NULL means zeros. A top with a random filler is an input of the net, sampled for each forward pass; the
 * others are constants. */
const Caffe__FillerParameter *sl_dummy_data_get_filler(const Caffe__DummyDataParameter *settings, size_t top);

#endif

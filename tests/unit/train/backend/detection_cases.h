/* The op suite's cases for matching, SSD's loss and detection. */
#ifndef SL_TESTS_BACKEND_DETECTION_CASES_H
#define SL_TESTS_BACKEND_DETECTION_CASES_H

#include "common/base/random.h"
#include "train/backend/backend.h"

/* `label` identifies the case in failure messages. */
void compare_detection_ops(sl_device *device, int label, sl_random *random);

#endif

/* A position in a file, formatted for an error message. */
#ifndef SL_CAFFE_MESSAGE_SOURCE_LOCATION_H
#define SL_CAFFE_MESSAGE_SOURCE_LOCATION_H

typedef struct sl_source_location {
    char text[1024];
} sl_source_location;

#endif

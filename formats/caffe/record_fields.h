/* For record.c and record_pack.c: field numbers in schema/data.proto, and protobuf's wire types. */
#ifndef SL_CAFFE_RECORD_FIELDS_H
#define SL_CAFFE_RECORD_FIELDS_H

enum { CHANNELS = 1, HEIGHT, WIDTH, DATA, LABEL, FLOAT_DATA, ENCODED };
enum { DATUM = 1, TYPE, GROUP };
enum { GROUP_LABEL = 1, ANNOTATION };
enum { INSTANCE_ID = 1, BBOX };
enum { XMIN = 1, YMIN, XMAX, YMAX, DIFFICULT = 6 };
enum { VARINT = 0, FIXED64 = 1, DELIMITED = 2, FIXED32 = 5 };
#define TAG(number, type) ((number) << 3 | (type))

#endif

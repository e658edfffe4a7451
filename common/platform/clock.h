#ifndef SL_PLATFORM_CLOCK_H
#define SL_PLATFORM_CLOCK_H

/* Monotonic time in seconds, from an arbitrary origin. */
double sl_clock_get_seconds(void);

#endif

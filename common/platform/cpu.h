/* CPU feature detection, affinity and floating-point mode. */
#ifndef SL_PLATFORM_CPU_H
#define SL_PLATFORM_CPU_H

/* The number of logical cores available to this process. */
int sl_cpu_get_core_count(void);

/* The host name and CPU affinity mask, in a form that processes can exchange. Unknown fields are zero. */
typedef struct sl_cpu_affinity {
    char hostname[256];
    unsigned char core_mask[128]; /* One bit per core. */
} sl_cpu_affinity;

sl_cpu_affinity sl_cpu_get_affinity(void);

bool sl_cpu_has_avx2(void);   /* With FMA. */
bool sl_cpu_has_avx512(void); /* F, BW, DQ and VL. */
bool sl_cpu_has_bf16(void);   /* AVX-512's dot products. */

/* Enables flush-to-zero and denormals-are-zero on this thread, since denormals are very slow. Returns the
 * mode to restore. */
unsigned sl_cpu_flush_denormals(void);
void sl_cpu_restore_mode(unsigned mode);

/* For the body of a spin loop. */
void sl_cpu_relax(void);

#endif

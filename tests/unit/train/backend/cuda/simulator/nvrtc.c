/* NVRTC. The kernels are already part of this library, so an image only names its target: "simulated sm_86".
 */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "tests/unit/train/backend/cuda/simulator/simulator.h"

enum { INVALID_OPTION = 5 };

static const int architectures[] = {75, 80, 86, 89, 90, 100, 120};

typedef struct program {
    sim_object object;
    int architecture; /* 0 until it has compiled. */
    bool only_ptx;
} program;

unsigned nvrtcVersion(int *major, int *minor)
{
    SIM_ENTER(nvrtcVersion, SIM_NO_PRECONDITION);
    *major = 13;
    *minor = 99; /* Not a real version, so that no image is cached under one. */
    return 0;
}

const char *nvrtcGetErrorString(unsigned status)
{
    return status == INVALID_OPTION ? "NVRTC_ERROR_INVALID_OPTION" : "simulated failure";
}

unsigned nvrtcGetNumSupportedArchs(int *count)
{
    SIM_ENTER(nvrtcGetNumSupportedArchs, SIM_NO_PRECONDITION);
    *count = SL_COUNT(architectures);
    return 0;
}

unsigned nvrtcGetSupportedArchs(int *list)
{
    SIM_ENTER(nvrtcGetSupportedArchs, SIM_NO_PRECONDITION);
    memcpy(list, architectures, sizeof architectures);
    return 0;
}

unsigned nvrtcCreateProgram(sl_nvrtc_program *handle, const char *source, const char *, int header_count,
                            const char *const *headers, const char *const *header_names)
{
    SIM_ENTER(nvrtcCreateProgram, SIM_NO_PRECONDITION);
    SIM_REQUIRE(source && *source, "there is no source");
    for (int i = 0; i < header_count; i++)
        SIM_REQUIRE(headers[i] && header_names[i], "header %d is missing", i);
    *handle = sim_create_object("program", -1, sizeof(program));
    return 0;
}

unsigned nvrtcDestroyProgram(sl_nvrtc_program *handle)
{
    SIM_LOCK();
    unsigned status = sim_begin_call(SIM_nvrtcDestroyProgram, SIM_NO_PRECONDITION);
    sim_destroy_object(*handle, "program");
    *handle = nullptr;
    return status;
}

unsigned nvrtcCompileProgram(sl_nvrtc_program handle, int count, const char *const *options)
{
    SIM_ENTER(nvrtcCompileProgram, SIM_NO_PRECONDITION);
    program *p = sim_check_handle(handle, "program");
    for (int i = 0; i < count; i++) {
        const char *real_target = strstr(options[i], "=sm_"),
                   *target = real_target ? real_target : strstr(options[i], "=compute_");
        for (size_t j = 0; target && j < SL_COUNT(architectures); j++)
            if (architectures[j] == strtol(strchr(target, '_') + 1, nullptr, 10))
                *p = (program){p->object, architectures[j], !real_target};
    }
    return p->architecture ? 0 : INVALID_OPTION;
}

unsigned nvrtcGetProgramLogSize(sl_nvrtc_program handle, size_t *size)
{
    SIM_ENTER(nvrtcGetProgramLogSize, SIM_NO_PRECONDITION);
    sim_check_handle(handle, "program");
    *size = 1;
    return 0;
}

unsigned nvrtcGetProgramLog(sl_nvrtc_program handle, char *log)
{
    SIM_ENTER(nvrtcGetProgramLog, SIM_NO_PRECONDITION);
    sim_check_handle(handle, "program");
    *log = '\0';
    return 0;
}

/* Copies an image to `to`, unless that is NULL, and returns its size. A virtual architecture has no cubin. */
static size_t write_image(sl_nvrtc_program handle, bool ptx, char *to)
{
    const program *p = sim_check_handle(handle, "program");
    SIM_REQUIRE(p->architecture, "the program has not compiled");
    if (p->only_ptx && !ptx)
        return 0;
    char text[40];
    size_t size =
        1 + (size_t)snprintf(text, sizeof text, "simulated %s_%d", ptx ? "compute" : "sm", p->architecture);
    if (to)
        memcpy(to, text, size);
    return size;
}

unsigned nvrtcGetCUBINSize(sl_nvrtc_program handle, size_t *size)
{
    SIM_ENTER(nvrtcGetCUBINSize, SIM_NO_PRECONDITION);
    *size = write_image(handle, false, nullptr);
    return 0;
}

unsigned nvrtcGetCUBIN(sl_nvrtc_program handle, char *cubin)
{
    SIM_ENTER(nvrtcGetCUBIN, SIM_NO_PRECONDITION);
    write_image(handle, false, cubin);
    return 0;
}

unsigned nvrtcGetPTXSize(sl_nvrtc_program handle, size_t *size)
{
    SIM_ENTER(nvrtcGetPTXSize, SIM_NO_PRECONDITION);
    *size = write_image(handle, true, nullptr);
    return 0;
}

unsigned nvrtcGetPTX(sl_nvrtc_program handle, char *ptx)
{
    SIM_ENTER(nvrtcGetPTX, SIM_NO_PRECONDITION);
    write_image(handle, true, ptx);
    return 0;
}

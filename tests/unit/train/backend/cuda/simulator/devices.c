/* The devices and their primary contexts. */
#include <stdio.h>
#include <string.h>

#include "tests/unit/train/backend/cuda/simulator/simulator.h"

enum { NO_DEVICE = 100, INVALID_DEVICE = 101 };

struct CUctx_st {
    sim_object object;
    int device, ref_count;
};

static bool initialized;
static sl_cu_context contexts[SIM_MAX_DEVICES];
static thread_local int current_device = -1;

static int get_device_count(void)
{
    return (int)SL_MIN(sim_get_env_integer("SIMULATOR_DEVICES", SIM_MAX_DEVICES), SIM_MAX_DEVICES);
}

/* Device handles differ from ordinals, since the driver API does not guarantee that they are equal. */
enum { FIRST_HANDLE = 40 };

static int get_device_index(int handle)
{
    SIM_REQUIRE(handle >= FIRST_HANDLE && handle < FIRST_HANDLE + get_device_count(),
                "%d is not from cuDeviceGet", handle);
    return handle - FIRST_HANDLE;
}

bool sim_is_initialized(void)
{
    return initialized;
}

int sim_get_current_device(void)
{
    return current_device >= 0 && contexts[current_device] ? current_device : -1;
}

int sim_get_architecture(int device)
{
    return (int)sim_get_env_integer("SIMULATOR_ARCHITECTURE", device ? 90 : 86);
}

size_t sim_get_memory_capacity(void)
{
    return (size_t)sim_get_env_integer("SIMULATOR_MEMORY", 1 << 30);
}

unsigned cuInit(unsigned flags)
{
    SIM_ENTER(cuInit, SIM_NO_PRECONDITION);
    SIM_REQUIRE(flags == 0, "the flags must be 0");
    initialized = get_device_count() > 0;
    return initialized ? 0 : NO_DEVICE;
}

unsigned cuDriverGetVersion(int *version)
{
    SIM_ENTER(cuDriverGetVersion, SIM_NO_PRECONDITION);
    *version = 13990;
    return 0;
}

unsigned cuGetErrorString(unsigned status, const char **text)
{
    *text = status == SL_CUDA_ERROR_OUT_OF_MEMORY ? "out of memory"
            : status == NO_DEVICE                 ? "no CUDA-capable device is detected"
            : status == INVALID_DEVICE            ? "invalid device ordinal"
                                                  : "simulated failure";
    return 0;
}

unsigned cuDeviceGetCount(int *count)
{
    SIM_ENTER(cuDeviceGetCount, SIM_DRIVER);
    *count = get_device_count();
    return 0;
}

unsigned cuDeviceGet(int *device, int index)
{
    SIM_ENTER(cuDeviceGet, SIM_DRIVER);
    if (index < 0 || index >= get_device_count())
        return INVALID_DEVICE;
    *device = FIRST_HANDLE + index;
    return 0;
}

unsigned cuDeviceGetName(char *name, int capacity, int device)
{
    SIM_ENTER(cuDeviceGetName, SIM_DRIVER);
    snprintf(name, (size_t)capacity, "Simulated GPU %c", 'A' + get_device_index(device));
    return 0;
}

unsigned cuDeviceGetPCIBusId(char *id, int capacity, int device)
{
    SIM_ENTER(cuDeviceGetPCIBusId, SIM_DRIVER);
    snprintf(id, (size_t)capacity, "0000:%02d:00.0", 1 + get_device_index(device));
    return 0;
}

unsigned cuDeviceGetUuid_v2(sl_cu_uuid uuid, int device)
{
    SIM_ENTER(cuDeviceGetUuid_v2, SIM_DRIVER);
    memset(uuid, 'A' + get_device_index(device), 16);
    return 0;
}

unsigned cuDeviceGetAttribute(int *value, unsigned attribute, int device)
{
    SIM_ENTER(cuDeviceGetAttribute, SIM_DRIVER);
    int index = get_device_index(device);
    if (attribute == SL_CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT)
        *value = 2 + index; /* Few, so that small tensors exercise grid-stride loops. */
    else if (attribute == SL_CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR)
        *value = sim_get_architecture(index) / 10;
    else if (attribute == SL_CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR)
        *value = sim_get_architecture(index) % 10;
    else
        sim_report_misuse("attribute %u is not simulated", attribute);
    return 0;
}

unsigned cuDeviceTotalMem_v2(size_t *bytes, int device)
{
    SIM_ENTER(cuDeviceTotalMem_v2, SIM_DRIVER);
    get_device_index(device);
    *bytes = sim_get_memory_capacity();
    return 0;
}

unsigned cuDevicePrimaryCtxRetain(sl_cu_context *context, int device)
{
    SIM_ENTER(cuDevicePrimaryCtxRetain, SIM_DRIVER);
    int index = get_device_index(device);
    if (!contexts[index])
        contexts[index] = sim_create_object("context", -1, sizeof **contexts);
    *context = contexts[index];
    (*context)->device = index;
    (*context)->ref_count++;
    return 0;
}

/* Like every cleanup call, this takes effect even when it reports a failure, so that leak detection still
 * works. */
unsigned cuDevicePrimaryCtxRelease_v2(int device)
{
    SIM_LOCK();
    unsigned status = sim_begin_call(SIM_cuDevicePrimaryCtxRelease_v2, SIM_DRIVER);
    int index = get_device_index(device);
    SIM_REQUIRE(contexts[index], "the context is not retained");
    if (--contexts[index]->ref_count == 0) {
        sim_check_leaks(index);
        sim_destroy_object(contexts[index], "context");
        contexts[index] = nullptr;
        current_device = current_device == index ? -1 : current_device;
    }
    return status;
}

unsigned cuCtxSetCurrent(sl_cu_context context)
{
    SIM_LOCK();
    unsigned status = sim_begin_call(SIM_cuCtxSetCurrent, SIM_DRIVER);
    current_device = context ? ((sl_cu_context)sim_check_handle(context, "context"))->device : -1;
    return status;
}

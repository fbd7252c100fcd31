// One card, for libcuda.so.1 and libnvidia-ml.so.1 alike. NVIDIA's own headers hold each function
// to its signature. Device memory is host memory, and a kernel is a time before which a wait blocks.
#include <cuda.h>
#include <fcntl.h>
#include <nvml.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <time.h>
#include <unistd.h>

#define BUS_ID "0000:3B:00.0"
#define CONTEXT_BYTES (400u << 20)
#define NEEDS_START if (started_by != getpid()) return CUDA_ERROR_NOT_INITIALIZED
#define NEEDS_CONTEXT if (!depth) return CUDA_ERROR_INVALID_CONTEXT

static struct { double busy; unsigned users, pids[4096]; } *card;  // shared between processes
static struct CUctx_st { int holders; double done; } primary;
static __thread int depth;
static size_t allocated;
static pid_t started_by;  // as with the real driver, a fork cannot use what its parent started

static double now(void) {
    struct timespec t;
    clock_gettime(CLOCK_MONOTONIC, &t);
    return t.tv_sec + t.tv_nsec * 1e-9;
}

static void open_card(void) {
    int file = open(getenv("STUB_CARD"), O_RDWR | O_CREAT, 0600);
    if (ftruncate(file, sizeof *card)) abort();
    card = mmap(0, sizeof *card, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
    close(file);
}

static long setting(const char *name) { return getenv(name) ? strtol(getenv(name), 0, 0) : 0; }

int stubLaunch(double seconds) {
    NEEDS_CONTEXT;
    primary.done = (primary.done > now() ? primary.done : now()) + seconds;
    card->busy += seconds;
    return 0;
}

CUresult cuInit(unsigned flags) {
    const char *visible = getenv("CUDA_VISIBLE_DEVICES");
    if (visible && !*visible) return CUDA_ERROR_NO_DEVICE;
    if (!card) open_card();
    if (!started_by) started_by = getpid();
    NEEDS_START;
    return flags ? CUDA_ERROR_INVALID_VALUE : 0;
}
CUresult cuGetErrorName(CUresult error, const char **name) { *name = "CUDA_ERROR_STUB"; return 0; }
CUresult cuDeviceGetCount(int *count) { NEEDS_START; *count = 1; return 0; }
// The handle is not the index, so mixing them up fails.
CUresult cuDeviceGet(CUdevice *device, int index) { *device = 7; return index ? CUDA_ERROR_INVALID_DEVICE : 0; }
#define NEEDS_CARD NEEDS_START; if (device != 7) return CUDA_ERROR_INVALID_DEVICE
CUresult cuDeviceGetName(char *text, int size, CUdevice device) { NEEDS_CARD; snprintf(text, size, "Stub 9000"); return 0; }
CUresult cuDeviceGetPCIBusId(char *text, int size, CUdevice device) { NEEDS_CARD; snprintf(text, size, BUS_ID); return 0; }
CUresult cuDevicePrimaryCtxGetState(CUdevice device, unsigned *flags, int *active) {
    NEEDS_CARD;
    *flags = 0, *active = primary.holders > 0;
    return 0;
}
CUresult cuDevicePrimaryCtxRetain(CUcontext *context, CUdevice device) {
    NEEDS_CARD;
    if (!primary.holders++) card->pids[card->users++] = getpid();
    *context = &primary;
    return 0;
}
CUresult cuDevicePrimaryCtxRelease(CUdevice device) { NEEDS_CARD; primary.holders--; return 0; }
CUresult cuCtxGetCurrent(CUcontext *context) { NEEDS_START; *context = depth ? &primary : 0; return 0; }
CUresult cuCtxGetDevice(CUdevice *device) { NEEDS_CONTEXT; *device = 7; return 0; }
CUresult cuCtxPushCurrent(CUcontext context) { depth++; return context == &primary ? 0 : CUDA_ERROR_INVALID_CONTEXT; }
CUresult cuCtxPopCurrent(CUcontext *context) { NEEDS_CONTEXT; depth--; *context = &primary; return 0; }
CUresult cuCtxSynchronize(void) {
    NEEDS_CONTEXT;
    while (now() < primary.done) usleep(50);
    return primary.done > 0 && setting("STUB_FAULT") ? CUDA_ERROR_ILLEGAL_ADDRESS : 0;
}
CUresult cuMemGetInfo(size_t *left, size_t *total) {
    NEEDS_CONTEXT;
    *total = 80ull << 30, *left = *total - CONTEXT_BYTES - allocated;
    return 0;
}
CUresult cuMemAlloc(CUdeviceptr *address, size_t size) {
    NEEDS_CONTEXT;
    allocated += size, *address = (CUdeviceptr)calloc(size, 1);
    return 0;
}
CUresult cuMemcpyDtoH(void *host, CUdeviceptr address, size_t size) {
    NEEDS_CONTEXT;
    memcpy(host, (void *)address, size);
    return 0;
}

nvmlReturn_t nvmlInitWithFlags(unsigned flags) { if (!card) open_card(); return 0; }
nvmlReturn_t nvmlSystemGetDriverVersion(char *text, unsigned size) { snprintf(text, size, "999.1"); return 0; }
nvmlReturn_t nvmlDeviceGetHandleByPciBusId_v2(const char *id, nvmlDevice_t *device) {
    *device = (nvmlDevice_t)card;
    return strcmp(id, BUS_ID) ? NVML_ERROR_NOT_FOUND : 0;
}
nvmlReturn_t nvmlDeviceGetUtilizationRates(nvmlDevice_t device, nvmlUtilization_t *rates) {
    static double then, busy;
    double share = (card->busy - busy) / (now() - then);
    rates->gpu = rates->memory = share > 1 ? 100 : 100 * share;
    then = now(), busy = card->busy;
    return 0;
}
nvmlReturn_t nvmlDeviceGetTotalEnergyConsumption(nvmlDevice_t device, unsigned long long *millijoules) {
    *millijoules = 1000 * (100 * now() + 200 * card->busy);  // 100 W at rest, 300 W at work
    return 0;
}
nvmlReturn_t nvmlDeviceGetClockInfo(nvmlDevice_t device, nvmlClockType_t type, unsigned *mhz) {
    *mhz = 1500;
    return type == NVML_CLOCK_SM ? 0 : NVML_ERROR_NOT_SUPPORTED;
}
nvmlReturn_t nvmlDeviceGetMaxClockInfo(nvmlDevice_t device, nvmlClockType_t type, unsigned *mhz) { *mhz = 1980; return 0; }
nvmlReturn_t nvmlDeviceGetCurrentClocksThrottleReasons(nvmlDevice_t device, unsigned long long *reasons) {
    *reasons = setting("STUB_HOT") ? nvmlClocksEventReasonSwThermalSlowdown : nvmlClocksEventReasonGpuIdle;
    return 0;
}
nvmlReturn_t nvmlDeviceGetComputeRunningProcesses_v3(nvmlDevice_t device, unsigned *count, nvmlProcessInfo_t *found) {
    unsigned room = *count, pids[4097];
    *count = 0;
    if (setting("STUB_STRANGER")) pids[(*count)++] = setting("STUB_STRANGER");
    for (unsigned i = 0; i < card->users; i++)  // in a container, under the host's ids
        if (!kill(card->pids[i], 0)) pids[(*count)++] = card->pids[i] + setting("STUB_PID_SHIFT");
    if (room < *count) return NVML_ERROR_INSUFFICIENT_SIZE;
    for (unsigned i = 0; i < *count; i++) found[i] = (nvmlProcessInfo_t){.pid = pids[i]};
    return 0;
}

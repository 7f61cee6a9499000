/* A stand-in for libnvidia-ml. Every call reads the script named by NVML_SCRIPT, so a test can change it mid-run.
 *
 * A line is `KEY VALUE`, and the last one for a key counts. The value `!N` makes the call fail with NVML's code N,
 * and a key that is missing is not supported. A GPU's keys start with its number, as in `0.power 250000`, and
 * `0.all !15` fails all its calls. MIG instance S of GPU G is device 100 * (G + 1) + S.
 */
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { OK = 0, NOT_SUPPORTED = 3, NOT_FOUND = 6, TIMEOUT = 10, NO_DEVICE = -1, LONGEST = 96 };
typedef unsigned long long u64;
/* A handle is the device's number plus one, since it may not be null. */
typedef intptr_t handle;

static int find(long device, const char *name, char *value) {
    char wanted[LONGEST], key[LONGEST], text[LONGEST];
    if (device == NO_DEVICE) snprintf(wanted, LONGEST, "%s", name);
    else snprintf(wanted, LONGEST, "%ld.%s", device, name);
    FILE *script = fopen(getenv("NVML_SCRIPT"), "r");
    int status = NOT_SUPPORTED;
    while (script && fscanf(script, " %95s %95[^\n]", key, text) == 2) {
        if (strcmp(key, wanted) != 0) continue;
        status = text[0] == '!' ? atoi(text + 1) : OK;
        strcpy(value, text);
    }
    if (script) fclose(script);
    return status;
}

static int text(handle device, const char *name, char *value) {
    char ignored[LONGEST];
    int status = find(device - 1, "all", ignored);
    return status == OK || status == NOT_SUPPORTED ? find(device - 1, name, value) : status;
}

static int wide(handle device, const char *name, u64 *number) {
    char value[LONGEST];
    int status = text(device, name, value);
    if (status == OK) *number = strtoull(value, NULL, 0);
    return status;
}

static int narrow(handle device, const char *name, unsigned *number) {
    u64 value = 0;
    int status = wide(device, name, &value);
    *number = (unsigned)value;
    return status;
}

int nvmlInit_v2(void) { unsigned ignored; return narrow(0, "init", &ignored); }
int nvmlShutdown(void) { return OK; }
int nvmlSystemGetDriverVersion(char *version, unsigned size) { return text(0, "driver", version); }
int nvmlDeviceGetCount_v2(unsigned *count) { return narrow(0, "count", count); }

int nvmlDeviceGetHandleByIndex_v2(unsigned index, handle *device) {
    char uuid[LONGEST];
    *device = index + 1;
    return text(*device, "uuid", uuid);
}

int nvmlDeviceGetUUID(handle device, char *uuid, unsigned size) { return text(device, "uuid", uuid); }
int nvmlDeviceGetName(handle device, char *name, unsigned size) { return text(device, "name", name); }
int nvmlDeviceGetMinorNumber(handle device, unsigned *minor) { return narrow(device, "minor", minor); }
int nvmlDeviceGetUtilizationRates(handle device, unsigned *rates) { return narrow(device, "utilization", rates); }
int nvmlDeviceGetPowerUsage(handle device, unsigned *milliwatts) { return narrow(device, "power", milliwatts); }
int nvmlDeviceGetTemperature(handle device, int sensor, unsigned *celsius) { return narrow(device, "celsius", celsius); }
int nvmlDeviceGetMaxClockInfo(handle device, int clock, unsigned *mhz) { return narrow(device, "max_clock", mhz); }
int nvmlDeviceGetCurrentClocksThrottleReasons(handle device, u64 *bits) { return wide(device, "throttle", bits); }
int nvmlDeviceGetMaxMigDeviceCount(handle device, unsigned *count) { return narrow(device, "mig_slots", count); }

int nvmlDeviceGetClockInfo(handle device, int clock, unsigned *mhz) {
    return narrow(device, clock == 1 ? "clock" : "memory_clock", mhz);
}

int nvmlDeviceGetTotalEccErrors(handle device, int uncorrected, int counter, u64 *count) {
    return wide(device, uncorrected ? "uncorrected" : "corrected", count);
}

struct memory { unsigned version; u64 total, reserved, free, used; };

int nvmlDeviceGetMemoryInfo_v2(handle device, struct memory *memory) {
    wide(device, "memory_used", &memory->used);
    return wide(device, "memory", &memory->total);
}

int nvmlDeviceGetMigDeviceHandleByIndex(handle device, unsigned slot, handle *instance) {
    char uuid[LONGEST];
    *instance = 100 * device + slot + 1;
    return text(*instance, "uuid", uuid) == OK ? OK : NOT_FOUND;
}

struct field { unsigned id, scope; long long timestamp, latency; int type, status; u64 value; };

int nvmlDeviceGetFieldValues(handle device, int count, struct field *fields) {
    for (struct field *field = fields; field < fields + count; field++) {
        char name[LONGEST];
        snprintf(name, LONGEST, "field%u", field->id);
        field->type = 1; /* unsigned int */
        field->status = wide(device, name, &field->value);
    }
    return OK;
}

/* A GPU's events are the keys xid0, xid1 and so on. Each is delivered once. */
struct event_set { handle device; };
struct event { handle device; u64 type, data; unsigned gpu_instance, compute_instance; };
static unsigned delivered[100];

int nvmlEventSetCreate(struct event_set **set) { *set = calloc(1, sizeof **set); return OK; }
int nvmlEventSetFree(struct event_set *set) { free(set); return OK; }

int nvmlDeviceRegisterEvents(handle device, u64 types, struct event_set *set) {
    unsigned ignored;
    set->device = device;
    return narrow(device, "events", &ignored);
}

int nvmlEventSetWait_v2(struct event_set *set, struct event *event, unsigned milliseconds) {
    char name[LONGEST];
    snprintf(name, LONGEST, "xid%u", delivered[set->device]);
    if (wide(set->device, name, &event->data) != OK) return TIMEOUT;
    delivered[set->device]++;
    event->device = set->device;
    event->type = 0x8;
    return OK;
}

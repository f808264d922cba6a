/* The system, its one interface and two devices. Their files lie beside this library. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <unistd.h>

#include "camera.h"

enum { CAMERA_COUNT = 2 };
static Camera cameras[CAMERA_COUNT] = {{.serial = "PV0001"}, {.serial = "PV0002"}};
static Camera *found[CAMERA_COUNT];
static uint32_t found_count;
static char folder[PATH_MAX], the_system, the_interface;

static int open_file(const Camera *camera, const char *suffix) {
    char path[2 * PATH_MAX];
    snprintf(path, sizeof path, "%s/%s.%s", folder, camera->serial, suffix);
    return open(path, O_RDWR);
}

static Camera *camera_named(const char *serial) { return &cameras[strcmp(serial, cameras[0].serial) != 0]; }

/* The library */

Status GCInitLib(void) {
    Dl_info library;
    dladdr(folder, &library);
    snprintf(folder, sizeof folder, "%s", library.dli_fname);
    *strrchr(folder, '/') = 0;
    for (Camera *camera = cameras; camera < cameras + CAMERA_COUNT; camera++) {
        camera->panel_file = open_file(camera, "panel");
        camera->pictures_file = open_file(camera, "pictures");
        camera->panel = mmap(NULL, sizeof(Panel), PROT_READ | PROT_WRITE, MAP_SHARED, camera->panel_file, 0);
        if (camera->panel == MAP_FAILED) return IO_ERROR;
    }
    return OK;
}

Status GCCloseLib(void) {
    for (Camera *camera = cameras; camera < cameras + CAMERA_COUNT; camera++) {
        munmap((void *)camera->panel, sizeof(Panel));
        close(camera->panel_file);
        close(camera->pictures_file);
    }
    return OK;
}

Status GCGetLastError(Status *code, char *out, size_t *size) {
    *code = IO_ERROR;
    return answer_text(NULL, out, size, "the simulated camera refused");
}

Status GCGetInfo(int query, ANSWER_ARGUMENTS) {
    switch (query) {
    case SYSTEM_TRANSPORT: return ANSWER_TEXT(TRANSPORT);
    case SYSTEM_ENCODING: return ANSWER(TYPE_INT32, int32_t, ENCODING_ASCII);
    case SYSTEM_MAJOR_VERSION: return ANSWER(TYPE_UINT32, uint32_t, 1);
    case SYSTEM_MINOR_VERSION: return ANSWER(TYPE_UINT32, uint32_t, 5);
    default: return ANSWER_TEXT("platevision test rig");
    }
}

/* The system and its interface */

Status TLOpen(Handle *system) { *system = &the_system; return OK; }
Status TLClose(Handle system) { return OK; }
Status TLGetInfo(Handle system, int query, ANSWER_ARGUMENTS) { return GCGetInfo(query, type, out, size); }
Status TLUpdateInterfaceList(Handle system, bool *changed, uint64_t timeout_ms) { return OK; }
Status TLGetNumInterfaces(Handle system, uint32_t *count) { *count = 1; return OK; }
Status TLOpenInterface(Handle system, const char *id, Handle *interface) { *interface = &the_interface; return OK; }
Status IFClose(Handle interface) { return OK; }
Status IFGetNumDevices(Handle interface, uint32_t *count) { *count = found_count; return OK; }

Status TLGetInterfaceID(Handle system, uint32_t index, char *out, size_t *size) {
    return answer_text(NULL, out, size, "rig");
}

Status IFGetInfo(Handle interface, int query, ANSWER_ARGUMENTS) {
    return ANSWER_TEXT(query == INTERFACE_TRANSPORT ? TRANSPORT : "rig");
}

Status TLGetInterfaceInfo(Handle system, const char *id, int query, ANSWER_ARGUMENTS) {
    return IFGetInfo(&the_interface, query, type, out, size);
}

Status IFUpdateDeviceList(Handle interface, bool *changed, uint64_t timeout_ms) {
    found_count = 0;
    for (Camera *camera = cameras; camera < cameras + CAMERA_COUNT; camera++)
        if (camera->panel->fault != UNPLUGGED) found[found_count++] = camera;
    if (changed) *changed = true;
    return OK;
}

Status IFGetDeviceID(Handle interface, uint32_t index, char *out, size_t *size) {
    return answer_text(NULL, out, size, found[index]->serial);
}

/* A device */

Status DevGetInfo(Camera *camera, int query, ANSWER_ARGUMENTS) {
    switch (query) {
    case DEVICE_ID: case DEVICE_SERIAL: case DEVICE_DISPLAY_NAME: return ANSWER_TEXT(camera->serial);
    case DEVICE_VENDOR: return ANSWER_TEXT("platevision");
    case DEVICE_MODEL: return ANSWER_TEXT("Simulated camera");
    case DEVICE_TRANSPORT: return ANSWER_TEXT(TRANSPORT);
    case DEVICE_ACCESS: return ANSWER(TYPE_INT32, int32_t, ACCESS_READ_WRITE);
    default: return NOT_IMPLEMENTED;
    }
}

Status IFGetDeviceInfo(Handle interface, const char *id, int query, ANSWER_ARGUMENTS) {
    return DevGetInfo(camera_named(id), query, type, out, size);
}

/* Like a real camera, it serves one program at a time. */
Status IFOpenDevice(Handle interface, const char *id, int access, Camera **camera) {
    *camera = camera_named(id);
    if ((*camera)->panel->fault == UNPLUGGED) return IO_ERROR;
    return flock((*camera)->panel_file, LOCK_EX | LOCK_NB) ? IN_USE : OK;
}

Status DevClose(Camera *camera) { return flock(camera->panel_file, LOCK_UN) ? IO_ERROR : OK; }
Status DevGetPort(Camera *camera, Camera **port) { *port = camera; return OK; }
Status DevGetNumDataStreams(Camera *camera, uint32_t *count) { *count = 1; return OK; }
Status DevOpenDataStream(Camera *camera, const char *id, Camera **stream) { *stream = camera; return OK; }

Status DevGetDataStreamID(Camera *camera, uint32_t index, char *out, size_t *size) {
    return answer_text(NULL, out, size, "frames");
}

/* A device's port, through which its features are read and written */

Status GCGetPortInfo(Handle port, int query, ANSWER_ARGUMENTS) {
    switch (query) {
    case PORT_LITTLE_ENDIAN: case PORT_READABLE: case PORT_WRITABLE: return ANSWER_BOOL(true);
    case PORT_BIG_ENDIAN: case PORT_UNAVAILABLE: case PORT_UNIMPLEMENTED: return ANSWER_BOOL(false);
    default: return ANSWER_TEXT(query == PORT_NAME ? "Device" : "rig");
    }
}

Status GCGetNumPortURLs(Handle port, uint32_t *count) { *count = 1; return OK; }

Status GCGetPortURLInfo(Handle port, uint32_t index, int query, ANSWER_ARGUMENTS) {
    char url[2 * PATH_MAX];
    snprintf(url, sizeof url, "file://%s/camera.xml", folder);
    return query == URL_TEXT ? ANSWER_TEXT(url) : NOT_IMPLEMENTED;
}

static Status check_access(const Camera *port, uint64_t address, size_t size) {
    if ((Handle)port == &the_system || (Handle)port == &the_interface) return NOT_IMPLEMENTED;
    if (port->panel->fault == UNPLUGGED) return IO_ERROR;
    return address + size <= sizeof(Panel) ? OK : BAD_ADDRESS;
}

Status GCReadPort(Camera *port, uint64_t address, void *out, size_t *size) {
    Status status = check_access(port, address, *size);
    if (status == OK) memcpy(out, (char *)port->panel + address, *size);
    return status;
}

Status GCWritePort(Camera *port, uint64_t address, const void *value, size_t *size) {
    Status status = check_access(port, address, *size);
    if (status == OK) memcpy((char *)port->panel + address, value, *size);
    return status;
}

/* A producer must export these, but harvesters does without them. */
#define UNSUPPORTED(name) Status name(void) { return NOT_IMPLEMENTED; }
UNSUPPORTED(GCGetPortURL)
UNSUPPORTED(GCReadPortStacked)
UNSUPPORTED(GCWritePortStacked)
UNSUPPORTED(IFGetParentTL)
UNSUPPORTED(DevGetParentIF)
UNSUPPORTED(DSGetParentDev)
UNSUPPORTED(DSAllocAndAnnounceBuffer)
UNSUPPORTED(DSGetBufferID)
UNSUPPORTED(DSGetBufferChunkData)
UNSUPPORTED(DSGetNumBufferParts)
UNSUPPORTED(DSGetBufferPartInfo)
UNSUPPORTED(DSAnnounceCompositeBuffer)
UNSUPPORTED(DSGetNumFlows)
UNSUPPORTED(DSGetFlowInfo)
UNSUPPORTED(DSGetNumBufferSegments)
UNSUPPORTED(DSGetBufferSegmentInfo)
UNSUPPORTED(EventGetDataInfo)
UNSUPPORTED(EventKill)

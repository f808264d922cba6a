/* Preloaded into one process, this shifts its time of day by the seconds in the file CLOCK_STEP_FILE. */
#define _GNU_SOURCE
#include <fcntl.h>
#include <stdint.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

static volatile int64_t *step_s;

__attribute__((constructor)) static void map_step(void) {
    int file = open(getenv("CLOCK_STEP_FILE"), O_RDONLY);
    step_s = mmap(NULL, sizeof *step_s, PROT_READ, MAP_SHARED, file, 0);
    close(file);
}

int clock_gettime(clockid_t clock, struct timespec *time) {
    int result = syscall(SYS_clock_gettime, clock, time);
    if (result == 0 && clock == CLOCK_REALTIME && step_s) time->tv_sec += *step_s;
    return result;
}

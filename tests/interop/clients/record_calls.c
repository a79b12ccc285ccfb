/* Preloaded, this prints the calls that would reach the system's log or need its privileges. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <stdarg.h>
#include <stdio.h>
#include <sys/socket.h>

void openlog(const char *identity, int options, int facility) {
    dprintf(2, "openlog %s %d\n", identity, facility);
}

void syslog(int priority, const char *format, ...) {
    char line[1024];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(line, sizeof line, format, arguments);
    va_end(arguments);
    dprintf(2, "syslog %d %s\n", priority, line);
}

int setsockopt(int socket, int level, int name, const void *value, socklen_t len) {
    if (level == SOL_SOCKET && name == SO_MARK) {
        dprintf(2, "mark %u\n", *(const unsigned *)value);
        return 0;
    }
    int (*real)(int, int, int, const void *, socklen_t) = dlsym(RTLD_NEXT, "setsockopt");
    return real(socket, level, name, value, len);
}

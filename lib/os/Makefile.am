LIBRARY_FILES += \
	lib/os/bind.c \
	lib/os/bind.h \
	lib/os/cgroup.h \
	lib/os/cpu.c \
	lib/os/cpu.h \
	lib/os/datagram.c \
	lib/os/datagram.h \
	lib/os/datagram_broadcast.c \
	lib/os/datagram_connect.c \
	lib/os/datagram_groups.c \
	lib/os/datagram_options.c \
	lib/os/descriptor.c \
	lib/os/descriptor.h \
	lib/os/file.c \
	lib/os/file.h \
	lib/os/hangup.h \
	lib/os/notify.h \
	lib/os/poll.c \
	lib/os/poll.h \
	lib/os/set_id.h \
	lib/os/sigpipe.c \
	lib/os/sigpipe.h \
	lib/os/sockaddr.c \
	lib/os/sockaddr.h \
	lib/os/spawn.c \
	lib/os/spawn.h \
	lib/os/spawn_child.h \
	lib/os/spawn_descriptors.c \
	lib/os/spawn_identity.c \
	lib/os/spawn_waiter.c \
	lib/os/splice.c \
	lib/os/splice.h \
	lib/os/stack.c \
	lib/os/stack.h \
	lib/os/system.c \
	lib/os/system.h
if ON_LINUX
LIBRARY_FILES += lib/os/cgroup_linux.c lib/os/file_linux.c lib/os/hangup_linux.c \
	lib/os/linux_calls.h lib/os/linux_udp.h lib/os/notify_linux.c
else
LIBRARY_FILES += lib/os/hangup_kqueue.c lib/os/notify_kqueue.c
endif

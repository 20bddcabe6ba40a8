LIBRARY_FILES += \
	lib/net/address.c \
	lib/net/address.h \
	lib/net/await_connect.c \
	lib/net/connect.c \
	lib/net/dial.c \
	lib/net/dial.h \
	lib/net/group/call.c \
	lib/net/group/call.h \
	lib/net/group/call_target.c \
	lib/net/group/gate.h \
	lib/net/group/group.c \
	lib/net/group/group.h \
	lib/net/group/hand_off.c \
	lib/net/group/member.c \
	lib/net/group/member_port.c \
	lib/net/group/port.c \
	lib/net/group/port.h \
	lib/net/group/port_message.c \
	lib/net/listener/activation.c \
	lib/net/listener/admit.c \
	lib/net/listener/await_accept.c \
	lib/net/listener/listen.c \
	lib/net/listener/listener.c \
	lib/net/listener/listener.h \
	lib/net/listener/retire.c \
	lib/net/listener/socket.c \
	lib/net/listener/socket.h

LIBRARY_FILES += \
	lib/net/udp/open.c \
	lib/net/udp/receive.c \
	lib/net/udp/send.c \
	lib/net/udp/socket.c \
	lib/net/udp/state.c \
	lib/net/udp/transmit.c \
	lib/net/udp/udp.h

LIBRARY_FILES += \
	lib/net/names/lookup.c \
	lib/net/names/names.h \
	lib/net/names/race.c \
	lib/net/names/race.h \
	lib/net/names/settings.c
if HAVE_CARES
LIBRARY_FILES += \
	lib/net/names/channel.c \
	lib/net/names/channel.h \
	lib/net/names/hosts.c \
	lib/net/names/hosts.h \
	lib/net/names/order.c \
	lib/net/names/order.h \
	lib/net/names/query.c \
	lib/net/names/query.h \
	lib/net/names/reply.c \
	lib/net/names/reply.h \
	lib/net/names/resolv_conf.c \
	lib/net/names/resolv_conf.h \
	lib/net/names/resolver.c \
	lib/net/names/search.c \
	lib/net/names/search.h \
	lib/net/names/text_file.c \
	lib/net/names/text_file.h \
	lib/net/names/timeout.c \
	lib/net/names/timeout.h
else
LIBRARY_FILES += lib/net/names/no_resolver.c
endif

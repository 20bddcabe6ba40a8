/* UDP: rota_udp_bind(3), rota_udp_send(3), rota_udp_join(3) */

typedef struct {
    rota_loop *loop;
    uint64_t id;
} rota_udp;

/* The congestion field of the IP header. */
typedef enum { ROTA_ECN_NONE, ROTA_ECN_ECT1, ROTA_ECN_ECT0, ROTA_ECN_CE } rota_ecn;

typedef struct {
    const char *data;
    size_t size;
    const rota_address *peer;  /* when sending, NULL for a connected socket's */
    const rota_address *local; /* when sending, NULL for the system's choice */
    rota_ecn ecn;
    bool truncated; /* it arrived longer than max_size, and this is its start */
    uint64_t reserved[2];
} rota_datagram;

typedef struct {
    /* Borrows the datagram and all that it points to. Without this, the socket is not read. */
    void (*on_datagram)(rota_udp udp, const rota_datagram *datagram, void *arg);
    /* The queue that made a send return 1 has emptied. */
    void (*on_drain)(rota_udp udp, void *arg);
    /* A datagram was refused or could not be sent. The socket stays open. */
    void (*on_error)(rota_udp udp, int error, void *arg);
    /* Runs last, exactly once. `unsent` counts the datagrams that were still queued. */
    void (*on_close)(rota_udp udp, int status, size_t unsent, void *arg);

    size_t max_size;      /* past which a received datagram is truncated; default: none is */
    size_t high_water;    /* queued output past which a send returns 1; default 256 KiB */
    size_t output_limit;  /* queued output past which a send is refused; default 16 MiB */
    size_t kernel_buffer; /* each way, as far as the system allows; default at least 1 MiB */
    rota_duration linger_timeout; /* for what is queued at close; default 5 s */

    bool reuse_port;    /* share the port with other sockets that set this */
    bool ipv6_only;     /* an IPv6 wildcard does not take IPv4 too */
    bool broadcast;     /* allow sending to broadcast addresses */
    bool dont_fragment; /* what does not fit the path is dropped, as QUIC requires */
    uint8_t dscp;       /* the class of service of what is sent, up to 63 */

    bool no_multicast_loop;          /* this host does not hear what it sends to a group */
    uint8_t multicast_hops;          /* default 1 */
    const char *multicast_interface; /* by name, for sending; default: the system's choice */
    uint64_t reserved[8];
} rota_udp_options;

int rota_udp_bind(rota_loop *loop, const char *address, const rota_udp_options *options, void *arg,
                  rota_udp *udp);
/* A socket on a port of the system's choice, which talks to `address` alone. */
int rota_udp_connect(rota_loop *loop, const char *address, const rota_udp_options *options,
                     void *arg, rota_udp *udp);
/* On success the socket owns `fd`, a UDP socket. */
int rota_udp_adopt(rota_loop *loop, int fd, const rota_udp_options *options, void *arg,
                   rota_udp *udp);
/* Connects an open socket, or moves it to another peer. */
int rota_udp_set_peer(rota_udp udp, const rota_address *peer);

/* These copy. They return 0, or 1 when the datagram was taken but the queue is past its high-water
 * mark. `peer` may be NULL on a connected socket. */
int rota_udp_send(rota_udp udp, const void *data, size_t size, const rota_address *peer);
/* To where `request` came from, and from the address that it was sent to. */
int rota_udp_reply(rota_udp udp, const rota_datagram *request, const void *data, size_t size);
int rota_udp_send_datagram(rota_udp udp, const rota_datagram *datagram);
/* Sends now what would otherwise wait for the next poll. */
int rota_udp_flush(rota_udp udp);

int rota_udp_pause(rota_udp udp);
int rota_udp_resume(rota_udp udp);
/* Stops receiving at once, and sends what is queued. */
int rota_udp_close(rota_udp udp);

/* `group` is an IP address without a port. `interface` is a name, or NULL for the system's choice.
 */
int rota_udp_join(rota_udp udp, const char *group, const char *interface);
int rota_udp_leave(rota_udp udp, const char *group, const char *interface);

int rota_udp_address(rota_udp udp, rota_address *address);
/* For other socket options. The descriptor stays the socket's. */
int rota_udp_fd(rota_udp udp);
int rota_udp_unref(rota_udp udp);
int rota_udp_ref(rota_udp udp);

/* Names: rota_lookup_start(3) */

typedef struct {
    rota_loop *loop;
    uint64_t id;
} rota_lookup;

/* Borrows the addresses, best first. There is at least one unless `status` is an error. */
typedef void rota_lookup_fn(rota_loop *loop, int status, const rota_address *addresses,
                            size_t count, void *arg);

typedef struct {
    /* Both are lists, separated by commas or spaces. Setting the servers sets the system's resolver
     * configuration aside, search domains included. */
    const char *servers;   /* up to 8 addresses, whose port is 53 unless given */
    const char *search;    /* domains */
    rota_duration timeout; /* for a server's first answer; each round waits longer */
    int attempts;          /* rounds of asking every server */
    bool no_hosts_file;
    uint64_t reserved[8];
} rota_lookup_options;

/* `name` is "host" or "host:port". `family` is AF_INET, AF_INET6, or AF_UNSPEC for both. `fn` runs
 * exactly once. */
int rota_lookup_start(rota_loop *loop, const char *name, int family, rota_lookup_fn *fn, void *arg,
                      rota_lookup *lookup);
/* The callback then runs with -ECANCELED. */
int rota_lookup_cancel(rota_lookup lookup);
/* The value's `data` is an array of rota_address, and its result their number. */
ROTA_MUST_USE rota_promise rota_lookup_async(rota_loop *loop, const char *name, int family);
/* For all of the loop's look-ups, those of rota_connect() too. */
int rota_lookup_configure(rota_loop *loop, const rota_lookup_options *options);

# The suites that use c-ares, which CI also runs with its newest version.
NAME_SUITES = \
	tests/net/connect_by_name_test \
	tests/net/glibc_test \
	tests/net/hosts_file_test \
	tests/net/lookup_test \
	tests/net/resolv_conf_test \
	tests/net/search_test \
	tests/net/udp_by_name_test

SUITES += \
	$(NAME_SUITES) \
	tests/net/address_test \
	tests/net/padded_address_test \
	tests/net/udp_configure_test \
	tests/net/udp_drops_test \
	tests/net/udp_errors_test \
	tests/net/udp_fairness_test \
	tests/net/udp_offload_test \
	tests/net/udp_options_test \
	tests/net/udp_self_test \
	tests/net/udp_sharing_test \
	tests/net/udp_source_test \
	tests/net/udp_test \
	tests/net/udp_times_test

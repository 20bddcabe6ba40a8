SUITES += \
	tests/system/async_test \
	tests/system/file_lifetime_test \
	tests/system/file_test \
	tests/system/file_watch_path_test \
	tests/system/file_watch_test \
	tests/system/portability_test \
	tests/system/process_fds_test \
	tests/system/process_identity_test \
	tests/system/process_test \
	tests/system/scale_test \
	tests/system/signal_test \
	tests/system/watcher_ready_test \
	tests/system/watcher_sharing_test
if ON_LINUX
SUITES += tests/system/affinity_test tests/system/quota_test
endif

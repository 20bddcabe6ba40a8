SUITES += \
	tests/thread/failure_test \
	tests/thread/group_run_test \
	tests/thread/group_test \
	tests/thread/job_test \
	tests/thread/post_test \
	tests/thread/worker_test

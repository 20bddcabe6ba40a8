# The manual. Each further name in a page is installed as an alias of it.

dist_man_MANS = \
	man/rota-async.7 \
	man/rota-backends.7 \
	man/rota-cores.7 \
	man/rota-fairness.7 \
	man/rota-handles.7 \
	man/rota-libraries.7 \
	man/rota-order.7 \
	man/rota-production.7 \
	man/rota-restart.7 \
	man/rota-streams.7 \
	man/rota-tls.7 \
	man/rota.7 \
	man/rota_activation_take.3 \
	man/rota_address_parse.3 \
	man/rota_all.3 \
	man/rota_async.3 \
	man/rota_channel_new.3 \
	man/rota_connect.3 \
	man/rota_file_open.3 \
	man/rota_file_open_async.3 \
	man/rota_file_watch.3 \
	man/rota_frame_request.3 \
	man/rota_group_run.3 \
	man/rota_group_start.3 \
	man/rota_idle_request.3 \
	man/rota_immediate_start.3 \
	man/rota_job_start.3 \
	man/rota_listen.3 \
	man/rota_lookup_start.3 \
	man/rota_loop_new.3 \
	man/rota_loop_run.3 \
	man/rota_loop_stats.3 \
	man/rota_main.3 \
	man/rota_ms.3 \
	man/rota_next_tick.3 \
	man/rota_now.3 \
	man/rota_observer_new.3 \
	man/rota_on_slow_callback.3 \
	man/rota_on_termination.3 \
	man/rota_post.3 \
	man/rota_prepare_start.3 \
	man/rota_process_spawn.3 \
	man/rota_promise_new.3 \
	man/rota_rate_limit_new.3 \
	man/rota_scope_open.3 \
	man/rota_semaphore_new.3 \
	man/rota_shared_channel_new.3 \
	man/rota_signal_watch.3 \
	man/rota_sleep.3 \
	man/rota_stream_close.3 \
	man/rota_stream_detach.3 \
	man/rota_stream_input_age.3 \
	man/rota_stream_options.3 \
	man/rota_stream_peer_gone.3 \
	man/rota_stream_pipe.3 \
	man/rota_stream_read.3 \
	man/rota_stream_write.3 \
	man/rota_stream_write_fd.3 \
	man/rota_strerror.3 \
	man/rota_task_post.3 \
	man/rota_then.3 \
	man/rota_timer_start.3 \
	man/rota_tls_client.3 \
	man/rota_trace_start.3 \
	man/rota_udp_bind.3 \
	man/rota_udp_join.3 \
	man/rota_udp_send.3 \
	man/rota_value_free.3 \
	man/rota_version.3 \
	man/rota_watch.3 \
	man/rota_watcher_ready.3 \
	man/rota_worker_start.3
if BUILD_BENCH
dist_man_MANS += man/rota-bench.1
endif

install-data-hook:
	$(srcdir)/tools/man-aliases install '$(DESTDIR)$(mandir)' $(srcdir) $(dist_man_MANS)
uninstall-hook:
	$(srcdir)/tools/man-aliases uninstall '$(DESTDIR)$(mandir)' $(srcdir) $(dist_man_MANS)

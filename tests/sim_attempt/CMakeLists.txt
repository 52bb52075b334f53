# The real attempt on a simulated host; docs/scheduling.md says what it checks.
add_library(sim_host OBJECT world.c box.c sidecars.c worker.c checks.c histories.c)
target_link_libraries(sim_host PUBLIC bf_worker bf_scheduler)

add_executable(sim_attempts)
target_link_libraries(sim_attempts PRIVATE sim_host)
add_test(NAME sim_attempts COMMAND sim_attempts 2000)

# Builds the histories on a copy of one file of the attempt in which `right` has become `wrong`, and
# expects them to fail with `symptom`. If `right` is no longer in the file, that test fails.
function(plant_attempt_fault name file right wrong symptom)
  set(source ${PROJECT_SOURCE_DIR}/worker/attempt/${file})
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${source})
  file(READ ${source} text)
  string(REPLACE "${right}" "${wrong}" text "${text}")
  file(CONFIGURE OUTPUT planted_${name}.c CONTENT "${text}" @ONLY)
  add_executable(sim_planted_${name} ${CMAKE_CURRENT_BINARY_DIR}/planted_${name}.c)
  target_link_libraries(sim_planted_${name} PRIVATE sim_host)
  add_test(NAME sim_planted_${name} COMMAND sim_planted_${name} 2000)
  set_tests_properties(sim_planted_${name} PROPERTIES
                       PASS_REGULAR_EXPRESSION "FAILED with seed [0-9]+ .*${symptom}")
endfunction()

plant_attempt_fault(new_id steps.c "if (checkpoint->command == 0)" "if (true)" "starts twice")
plant_attempt_fault(network steps.c "switch_network(attempt, step) ||" "(false && switch_network(attempt, step)) ||"
                    "on the wrong network")
plant_attempt_fault(outside_kill blame.c "code == EXIT_KILLED && !by_oom" "false && !by_oom"
                    "(taken for the box's own doing|the host killed its sidecar)")
plant_attempt_fault(full_disk disk.c "disk_was_full(attempt) && !own_doing" "false && !own_doing"
                    "taken for the box's own doing")
plant_attempt_fault(early_report result.c "attempt->state == BF_ATTEMPT_REPORTING"
                    "attempt->state >= BF_ATTEMPT_STORING" "reported before (it is stored|its outputs)")
plant_attempt_fault(stale_log clients.c ".kind = BF_DO_DELETE_LOG" ".kind = BF_DO_NOTIFY"
                    "requests start the verifier")
plant_attempt_fault(room result.c "if (attempt->admitted)" "if (result->complete)" "is leaked")
plant_attempt_fault(held_reply turns.c "attempt->claim.turn == BF_TURN_FOR_REPLY" "false" "never ends")
plant_attempt_fault(sidecar_order startup.c "is_new && await_all(round, sidecar->depends_on, sidecar->dependency_count)"
                    "is_new && (await_all(round, sidecar->depends_on, sidecar->dependency_count) || true)"
                    "before its database")
plant_attempt_fault(sidecar_gone sidecars.c "!attempt->sidecars[i].link.up &&" "false &&"
                    "(taken for the box's own doing|the host killed its sidecar)")
plant_attempt_fault(late_signal result.c "SIGNAL_LAG_MS = 1000" "SIGNAL_LAG_MS = 0" "taken for the box's own doing")
plant_attempt_fault(unused_box fault.c "|| has_done_nothing(attempt)" "|| (false && has_done_nothing(attempt))"
                    "uses a retry though it ran nothing")
plant_attempt_fault(forgotten_run start.c "= may_have_run_before(attempt)" "= false && may_have_run_before(attempt)"
                    "refused after a program has run")

# Everything but hq under the thread sanitizer, as with a user's program and an installed hq.
foreach(library hq hq_static)
  target_compile_options(${library} PRIVATE -fno-sanitize=thread)

  add_executable(test_races_${library} sanitizer/races.c)
  target_link_libraries(test_races_${library} PRIVATE hq::${library})
  foreach(case missing_wait missing_sync early_record write_after_submit copy_without_wait
      pieces_share_a_sum)
    foreach(way racy mended)
      hq_test(races.${library}.${case}.${way} COMMAND test_races_${library} ${case} ${way}
        LABELS cpu ENV HQ_THREADS=2)
    endforeach()
    set_tests_properties(races.${library}.${case}.racy PROPERTIES
      PASS_REGULAR_EXPRESSION "ThreadSanitizer: data race.*races\\.c")
  endforeach()
endforeach()

add_suite(test_orders sanitizer/orders.c hq::hq)
hq_test(cpu.orders COMMAND test_orders cpu LABELS cpu)
foreach(vendor IN LISTS hq_backends)
  hq_test(${vendor}.sim.orders COMMAND test_orders ${vendor} LABELS ${vendor} SIM current)
endforeach()

add_suite(conformance_static conformance/*.c hq::hq_static)
set_target_properties(conformance_static test_races_hq_static PROPERTIES EXPORT_COMPILE_COMMANDS OFF)
hq_test(cpu.conformance.static COMMAND conformance_static cpu LABELS cpu)

pkg_check_modules(check REQUIRED IMPORTED_TARGET check)
if(HQ_BUNDLE) # Check is static anyway, but Debian's links libsubunit
  list(TRANSFORM check_LINK_LIBRARIES REPLACE "subunit\\.so$" "subunit.a")
  set_target_properties(PkgConfig::check PROPERTIES INTERFACE_LINK_LIBRARIES "${check_LINK_LIBRARIES}")
endif()
find_package(Python3 REQUIRED COMPONENTS Interpreter)
add_compile_options($<$<COMPILE_LANGUAGE:C>:-Wno-missing-field-initializers>)
# Some tests walk the stack to their own frame. On 32-bit Arm C has no unwind tables unless it asks,
# and a tail call would leave only Check's frame, which has none.
add_compile_options("$<$<COMPILE_LANGUAGE:C>:-funwind-tables;-fno-optimize-sibling-calls>")
add_subdirectory(sim)
set(sim ${CMAKE_CURRENT_BINARY_DIR}/sim)
set(scripts ${CMAKE_CURRENT_SOURCE_DIR}/scripts)

add_library(test_support STATIC support/load.c support/rects.c support/support.c)
target_include_directories(test_support PUBLIC support ${PROJECT_SOURCE_DIR}/include)
target_link_libraries(test_support PUBLIC PkgConfig::check PkgConfig::hq_uv Threads::Threads)

# add_suite(NAME PATTERN LIBRARY...): a Check program of the C files that match.
function(add_suite name pattern)
  file(GLOB sources CONFIGURE_DEPENDS ${pattern})
  add_executable(${name} ${sources})
  target_link_libraries(${name} PRIVATE test_support ${ARGN})
endfunction()

# hq_test(NAME COMMAND ... [LABELS ...] [SIM FOLDER] [PROFILE FLAGS] [ENV VARIABLE=VALUE...])
function(hq_test name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "SIM;PROFILE" "COMMAND;LABELS;ENV")
  if(arg_SIM)
    list(APPEND arg_ENV LD_LIBRARY_PATH=${sim}/${arg_SIM} SIM_PROFILE=${arg_PROFILE})
  endif()
  add_test(NAME ${name} COMMAND ${arg_COMMAND})
  set_tests_properties(${name} PROPERTIES LABELS "${arg_LABELS}" ENVIRONMENT "${arg_ENV}"
    TIMEOUT 900 SKIP_RETURN_CODE 77)
endfunction()

add_suite(hq-conformance conformance/*.c hq::hq)
add_suite(test_core core/*.c hq::hq m)
add_suite(test_loop loop/*.c hq::hq)
add_suite(test_descriptors descriptors/*.c hq::hq)
add_suite(test_matrix matrix/*.c hq::hq)
add_suite(test_faults faults/*.c hq::hq_static hq_sim)
foreach(call malloc calloc realloc aligned_alloc strdup free uv_thread_create uv_thread_create_ex)
  target_link_options(test_faults PRIVATE LINKER:--wrap=${call})
endforeach()
add_library(random_game OBJECT random/game.c)
target_link_libraries(random_game PUBLIC hq::hq PkgConfig::hq_uv)
foreach(name random ordered checked)
  add_executable(test_${name} random/${name}.c)
  target_link_libraries(test_${name} PRIVATE random_game)
endforeach()
foreach(program programs/process programs/traced)
  get_filename_component(name ${program} NAME)
  add_executable(test_${name} ${program}.c)
  target_link_libraries(test_${name} PRIVATE hq::hq PkgConfig::hq_uv)
endforeach()
target_link_libraries(test_process PRIVATE hq_sim)
target_include_directories(test_process PRIVATE support)
add_executable(test_dlclose programs/dlclose.c)
target_include_directories(test_dlclose PRIVATE ${PROJECT_SOURCE_DIR}/include)
target_link_libraries(test_dlclose PRIVATE ${CMAKE_DL_LIBS})

# --- The CPU ---

hq_test(cpu.conformance COMMAND hq-conformance cpu LABELS cpu)
hq_test(cpu.conformance.one_worker COMMAND hq-conformance cpu:1 LABELS cpu ENV HQ_THREADS=1)
hq_test(cpu.conformance.traced COMMAND hq-conformance cpu LABELS cpu ENV HQ_TRACE=/dev/null)
hq_test(cpu.conformance.checked COMMAND hq-conformance cpu LABELS cpu ENV HQ_CHECK=1)
hq_test(cpu.core COMMAND test_core LABELS cpu SIM current)
hq_test(cpu.loop COMMAND test_loop cpu LABELS cpu)
hq_test(cpu.loop.descriptor COMMAND test_loop cpu descriptor LABELS cpu)
hq_test(cpu.descriptors COMMAND test_descriptors cpu LABELS cpu)
hq_test(cpu.descriptors.checked COMMAND test_descriptors cpu LABELS cpu ENV HQ_CHECK=1)
hq_test(cpu.faults COMMAND test_faults cpu LABELS cpu)
hq_test(cpu.random COMMAND test_random 1 300000 cpu:0 cpu:1 LABELS cpu)
hq_test(cpu.random.ordered COMMAND test_ordered 1 100000 cpu:0 cpu:1 LABELS cpu)
hq_test(cpu.random.checked COMMAND test_checked 1 60000 cpu:0 cpu:1 LABELS cpu)
hq_test(cpu.trace COMMAND Python3::Interpreter ${scripts}/test_trace.py
  $<TARGET_FILE:test_traced> cpu:0 LABELS cpu)
hq_test(cpu.dlclose COMMAND test_dlclose $<TARGET_FILE:hq> LABELS cpu)
set(endings exit_early exit_late exit_busy exit_in_task fork_late)
foreach(ending IN LISTS endings ITEMS fork_early main_ends_idle main_ends_busy)
  hq_test(cpu.${ending} COMMAND test_process ${ending} cpu LABELS cpu)
endforeach()

# --- Each back end on the simulated runtime ---

# Runs the conformance suite and the vendor's own tests with one set of simulator options.
function(add_profile vendor name folder flags)
  hq_test(${vendor}.${name}.conformance COMMAND hq-conformance ${vendor}:1
    LABELS ${vendor} SIM ${folder} PROFILE "${flags}")
  if(NOT flags MATCHES no_events)
    hq_test(${vendor}.${name}.vendor COMMAND test_${vendor} ${vendor}
      LABELS ${vendor} SIM ${folder} PROFILE "${flags}")
  endif()
endfunction()

file(GLOB vendor_sources CONFIGURE_DEPENDS vendors/*.c)
list(FILTER vendor_sources EXCLUDE REGEX "/only_[a-z_]+\\.c$")
add_library(vendor_tests OBJECT ${vendor_sources})
target_link_libraries(vendor_tests PUBLIC test_support hq_sim)
set(all_devices cpu)
foreach(vendor IN LISTS hq_backends)
  string(REGEX REPLACE "cuda|hip" gpu family ${vendor})
  add_suite(test_${vendor} vendors/only_${family}*.c vendor_tests hq::hq)
  add_profile(${vendor} sim current "")
  hq_test(${vendor}.sim.own_queues COMMAND hq-conformance ${vendor}
    LABELS ${vendor} SIM current PROFILE own_queues)
  hq_test(${vendor}.sim.loop COMMAND test_loop ${vendor} LABELS ${vendor} SIM current)
  hq_test(${vendor}.sim.loop.descriptor COMMAND test_loop ${vendor} descriptor
    LABELS ${vendor} SIM current)
  hq_test(${vendor}.sim.descriptors COMMAND test_descriptors ${vendor} LABELS ${vendor} SIM current)
  hq_test(${vendor}.sim.faults COMMAND test_faults ${vendor}:1 LABELS ${vendor} SIM current)
  hq_test(${vendor}.sim.random COMMAND test_random 1 15000 ${vendor}:0 ${vendor}:1
    LABELS ${vendor} SIM current PROFILE own_queues)
  hq_test(${vendor}.sim.random.ordered COMMAND test_ordered 1 12000 ${vendor}:0 ${vendor}:1
    LABELS ${vendor} SIM current PROFILE own_queues)
  hq_test(${vendor}.sim.random.checked COMMAND test_checked 1 12000 ${vendor}:0 ${vendor}:1
    LABELS ${vendor} SIM current PROFILE own_queues)
  hq_test(${vendor}.sim.trace COMMAND Python3::Interpreter ${scripts}/test_trace.py
    $<TARGET_FILE:test_traced> ${vendor}:0 LABELS ${vendor} SIM current PROFILE leaks_allowed)
  foreach(ending IN LISTS endings ITEMS fork_loaded)
    hq_test(${vendor}.sim.${ending} COMMAND test_process ${ending} ${vendor}
      LABELS ${vendor} SIM current)
  endforeach()
  list(APPEND all_devices ${vendor})
endforeach()
add_profile(ascend old old "initialised,few_slots")
add_profile(xpu old old "negated,impatient")
add_profile(xpu odd current "negated,odd_pending")
add_profile(xpu no_events old "no_events,own_queues")

foreach(waiter IN LISTS all_devices)
  foreach(source IN LISTS all_devices)
    hq_test(matrix.${waiter}.waits_for.${source} COMMAND test_matrix ${waiter}:0 ${source}:1
      LABELS ${waiter} ${source} SIM current PROFILE own_queues)
  endforeach()
endforeach()
foreach(vendor IN LISTS hq_backends)
  hq_test(matrix.${vendor}.refusing COMMAND test_matrix ${vendor}:0 ${vendor}:1
    LABELS ${vendor} SIM current PROFILE no_peers,no_rects)
endforeach()
if(ascend IN_LIST hq_backends AND xpu IN_LIST hq_backends)
  foreach(pair "ascend:0;xpu:1" "ascend:0;ascend:1" "xpu:0;xpu:1")
    string(REGEX REPLACE ":.;?" "." name "${pair}")
    hq_test(matrix.${name}old COMMAND test_matrix ${pair} LABELS ascend xpu SIM old PROFILE few_slots)
  endforeach()
endif()
hq_test(mixed.random COMMAND test_random 1 45000 ${all_devices} SIM current)
hq_test(mixed.random.ordered COMMAND test_ordered 1 24000 ${all_devices} SIM current)
hq_test(mixed.random.checked COMMAND test_checked 1 24000 ${all_devices} SIM current)

if(CMAKE_CXX_COMPILER_LOADED)
  file(GLOB sources CONFIGURE_DEPENDS cxx/*.cpp)
  add_executable(test_cxx ${sources})
  target_link_libraries(test_cxx PRIVATE hq::hq PkgConfig::check Threads::Threads)
  set_target_properties(test_cxx PROPERTIES CXX_STANDARD 20) # or the latest that the compiler has
  foreach(device IN LISTS all_devices)
    hq_test(${device}.cxx COMMAND test_cxx ${device} LABELS ${device} SIM current)
  endforeach()
endif()

find_file(HQ_CUDA_STUB libcuda.so HINTS ${HQ_CUDA_INCLUDE_DIR}/..
  PATH_SUFFIXES lib/stubs lib64/stubs NO_DEFAULT_PATH)
list(JOIN hq_backends "," built)
hq_test(hq-info COMMAND Python3::Interpreter ${scripts}/test_info.py $<TARGET_FILE:hq-info>
  ${sim} ${built} ${HQ_CUDA_STUB} LABELS ${all_devices})

# --- The machine's real runtimes; skipped where it has no such device ---

# real_test(VENDOR NAME PROGRAM ARGUMENT...): PROGRAM is a target.
function(real_test vendor name program)
  hq_test(${vendor}.real.${name} COMMAND ${scripts}/with_device $<TARGET_FILE:hq-info> ${vendor}
    $<TARGET_FILE:${program}> ${ARGN} LABELS ${vendor} real ENV HQ_DEVICE=${vendor})
endfunction()

foreach(vendor IN LISTS hq_backends)
  real_test(${vendor} conformance hq-conformance ${vendor})
endforeach()

find_library(HQ_OPENCL_LIBRARY OpenCL)
if(opencl IN_LIST hq_backends AND HQ_OPENCL_LIBRARY)
  add_suite(test_opencl_interop opencl/*.c hq::hq ${HQ_OPENCL_LIBRARY})
  hq_use_vendor_headers(test_opencl_interop opencl)
  real_test(opencl interop test_opencl_interop)
  real_test(opencl loop test_loop opencl)
  real_test(opencl loop.descriptor test_loop opencl descriptor)
  real_test(opencl waits_for.cpu test_matrix opencl cpu)
  real_test(opencl awaited_by.cpu test_matrix cpu opencl)
  real_test(opencl random test_random 1 30000 opencl cpu)
  real_test(opencl random.ordered test_ordered 1 12000 opencl cpu)
  real_test(opencl random.checked test_checked 1 12000 opencl cpu)
  real_test(opencl trace Python3::Interpreter ${scripts}/test_trace.py
    $<TARGET_FILE:test_traced> opencl:0)
endif()

if(HQ_BUILD_EXAMPLES)
  include(examples.cmake)
endif()
option(HQ_TEST_UNINSTRUMENTED "With -fsanitize=thread: leave hq itself out" OFF)
mark_as_advanced(HQ_TEST_UNINSTRUMENTED)
if(HQ_TEST_UNINSTRUMENTED)
  include(sanitizer.cmake)
endif()
if(HQ_BUNDLE)
  include(bundle.cmake)
endif()

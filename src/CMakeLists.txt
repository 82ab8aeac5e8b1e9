file(GLOB sources CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} */*.c dev/cpu/*.c)
foreach(name IN LISTS hq_backends)
  list(APPEND sources dev/${name}/${name}.c)
endforeach()
set_source_files_properties(base/firewall.c PROPERTIES
  COMPILE_OPTIONS "-fno-lto;-fno-exceptions;-fno-asynchronous-unwind-tables;-fno-unwind-tables")
configure_file(dev/built_in_backends.h.in built_in_backends.h @ONLY)

add_library(hq SHARED ${sources})
set_target_properties(hq PROPERTIES VERSION ${PROJECT_VERSION} SOVERSION ${PROJECT_VERSION_MAJOR}
  LINK_DEPENDS ${CMAKE_CURRENT_SOURCE_DIR}/hq.map)
# nodelete: after dlclose, hq's threads may still be running its code.
target_link_options(hq PRIVATE "LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/hq.map"
  "LINKER:-z,nodelete" "LINKER:-Bsymbolic-functions")

# The hot paths cross several files. The static library goes without, to suit any linker.
include(CheckIPOSupported)
check_ipo_supported(RESULT ipo LANGUAGES C)
set_target_properties(hq PROPERTIES INTERPROCEDURAL_OPTIMIZATION_RELEASE ${ipo})

add_library(hq_static STATIC ${sources})
# Tools should see each file once: clang-tidy misjudges va_list the second time.
set_target_properties(hq_static PROPERTIES OUTPUT_NAME hq EXPORT_COMPILE_COMMANDS OFF)

add_library(hq::hq_static ALIAS hq_static)
if(HQ_BUNDLE) # a static libuv cannot go into a shared library
  add_library(hq::hq ALIAS hq_static)
else()
  add_library(hq::hq ALIAS hq)
endif()

foreach(target hq hq_static)
  set_target_properties(${target} PROPERTIES POSITION_INDEPENDENT_CODE ON C_VISIBILITY_PRESET hidden)
  target_include_directories(${target} PRIVATE . ${PROJECT_SOURCE_DIR}/include
    ${CMAKE_CURRENT_BINARY_DIR})
  target_compile_options(${target} PRIVATE -fno-plt)
  hq_use_vendor_headers(${target} ${hq_backends})
  target_link_libraries(${target} PRIVATE PkgConfig::hq_uv Threads::Threads)
  target_include_directories(${target} INTERFACE $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>
    $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>)
endforeach()

# hq against oneTBB and OpenMP, with a program for each. A peer that is not installed is left out.
add_library(peer_work STATIC work.c)
add_library(peer_sample STATIC sample.c)
target_link_libraries(peer_sample PUBLIC peer_work Threads::Threads)

add_executable(hq-peers grain.c main.c runner.c table.c)
target_link_libraries(hq-peers PRIVATE bench_support peer_work)

function(add_peer name source)
  add_executable(peer-${name} ${source})
  target_link_libraries(peer-${name} PRIVATE peer_sample ${ARGN})
  add_dependencies(hq-peers peer-${name})
endfunction()

add_peer(hq with_hq.c hq::hq)

# LLVM's runtime also has GCC's entry points, so one compiler can serve both. The reverse is not so.
find_package(OpenMP QUIET COMPONENTS C)
if(OpenMP_C_FOUND AND CMAKE_C_COMPILER_ID STREQUAL "GNU")
  add_peer(gomp with_openmp.c OpenMP::OpenMP_C)
  find_library(HQ_LIBOMP NAMES omp omp5)
  if(HQ_LIBOMP)
    add_peer(libomp with_openmp.c ${HQ_LIBOMP})
    target_compile_options(peer-libomp PRIVATE -fopenmp)
  endif()
elseif(OpenMP_C_FOUND AND CMAKE_C_COMPILER_ID STREQUAL "Clang")
  add_peer(libomp with_openmp.c OpenMP::OpenMP_C)
endif()
if(TARGET peer-libomp)
  target_compile_definitions(peer-libomp PRIVATE WITH_LIBOMP)
endif()

pkg_check_modules(hq_tbb QUIET IMPORTED_TARGET tbb>=2021)
if(hq_tbb_FOUND AND CMAKE_CXX_COMPILER_LOADED)
  add_peer(tbb with_tbb.cpp PkgConfig::hq_tbb)
endif()

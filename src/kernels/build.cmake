# hansa_core holds vector/ as portable float32. Each variant is the same source, compiled again.
file(GLOB vector_sources CONFIGURE_DEPENDS ${CMAKE_CURRENT_LIST_DIR}/vector/*.c)

function(add_kernel_variant name)
  add_library(hansa_kernels_${name} OBJECT ${vector_sources})
  target_include_directories(hansa_kernels_${name} PRIVATE include src)
  target_compile_options(hansa_kernels_${name} PRIVATE ${ARGN})
  target_sources(hansa_core INTERFACE $<TARGET_OBJECTS:hansa_kernels_${name}>)
endfunction()

# No vector crosses a call between files, so notes on how wide ones are passed do not apply.
add_kernel_variant(float64 -DVARIANT_FLOAT64 -Wno-psabi)
if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64|amd64")
  add_kernel_variant(avx2 -DVARIANT_AVX2 -mavx2 -mfma)
  add_kernel_variant(avx512 -DVARIANT_AVX512 -mavx512f -mavx512dq -mavx512bw -mavx512vl -mfma)
endif()


# Their branches follow sizes alone, and would take Clang minutes to instrument.
if(HANSA_FUZZ)
  set_source_files_properties(${vector_sources} PROPERTIES COMPILE_OPTIONS
                              -fno-sanitize=fuzzer-no-link,undefined)
endif()

exports_files(["identity"])

LIBCXX = """algorithm any call_once chrono condition_variable condition_variable_destructor error_category exception
fstream functional future hash ios ios.instantiations iostream locale memory mutex mutex_destructor new_helpers optional
ostream random shared_mutex stdexcept string system_error thread variant vector verbose_abort"""

LIBCXXABI = """abort_message cxa_aux_runtime cxa_default_handlers cxa_guard cxa_handlers cxa_noexception cxa_virtual
fallback_malloc private_typeinfo stdlib_exception stdlib_new_delete stdlib_stdexcept stdlib_typeinfo"""

ROOT = "external/android_sysroot/"

# The C++ library, built without exceptions and therefore without an unwinder. The toolchain provides its headers.
cc_library(
    name = "libcxx",
    srcs = [
        "%s/src/%s.cpp" % (library, name)
        for library, names in [("libcxx", LIBCXX), ("libcxxabi", LIBCXXABI)]
        for name in names.replace("\n", " ").split(" ")
    ],
    copts = ["-w", "-Os", "-std=c++23"] + [
        "-I" + ROOT + directory
        for directory in ["libcxx/src", "libcxx/libc", "libunwind/include"]
    ],
    local_defines = [
        "LIBC_NAMESPACE=__llvm_libc",
        "LIBCXX_BUILDING_LIBCXXABI",
        "LIBCXXABI_NON_DEMANGLING_TERMINATE",
        "_LIBCPP_BUILDING_LIBRARY",
        "_LIBCXXABI_BUILDING_LIBRARY",
    ],
    textual_hdrs = glob(["libcxx/libc/**", "libcxx/src/**/*.h", "libcxx/src/**/*.ipp", "libcxxabi/src/**/*.h", "libunwind/include/**"]),
    visibility = ["//visibility:public"],
)

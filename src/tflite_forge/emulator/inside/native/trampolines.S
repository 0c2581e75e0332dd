// Entry points that must preserve the caller's registers while a C function resolves an address.
.macro entry name
  .globl \name
  .p2align 4
\name:
.endm

#ifdef __arm64__
// Returns the function's result in x16.
.macro call_preserving_registers function
  stp x29, x30, [sp, #-16]!
  mov x29, sp
  .irp n,0,1,2,3,4,5,6,7,8,9,10,11,12,13,14,15
  str x\n, [sp, #-16]!
  .endr
  .irp n,0,1,2,3,4,5,6,7,8,9,10,11,12,13,14,15,16,17,18,19,20,21,22,23,24,25,26,27,28,29,30,31
  str q\n, [sp, #-16]!
  .endr
  bl \function
  mov x16, x0
  .irp n,31,30,29,28,27,26,25,24,23,22,21,20,19,18,17,16,15,14,13,12,11,10,9,8,7,6,5,4,3,2,1,0
  ldr q\n, [sp], #16
  .endr
  .irp n,15,14,13,12,11,10,9,8,7,6,5,4,3,2,1,0
  ldr x\n, [sp], #16
  .endr
  ldp x29, x30, [sp], #16
.endm

entry __tlv_bootstrap
  call_preserving_registers _host_loader_thread_variable
  mov x0, x16
  ret
entry _objc_msgSend
  call_preserving_registers _find_method
  br x16
entry _objc_msgSendSuper2
  call_preserving_registers _find_super_method
  ldr x0, [x0]
  br x16

// From iOS 16, Clang calls variants that are named after the register containing the object.
.irp n,0,1,2,3,4,5,6,7,8,9,10,11,12,13,14,15,19,20,21,22,23,24,25,26,27,28
entry _objc_retain_x\n
  mov x0, x\n
  b _objc_retain
entry _objc_release_x\n
  mov x0, x\n
  b _objc_release
.endr
#else
// Returns the function's result in rax.
.macro call_preserving_registers function
  push %rbp
  mov %rsp, %rbp
  .irp r,rdi,rsi,rdx,rcx,r8,r9,r10,r11
  push %\r
  .endr
  sub $(512), %rsp
  and $(-16), %rsp
  fxsave (%rsp)
  call \function
  fxrstor (%rsp)
  lea -64(%rbp), %rsp
  .irp r,r11,r10,r9,r8,rcx,rdx,rsi,rdi,rbp
  pop %\r
  .endr
.endm

.macro send
  mov %rax, %r11
  mov $(8), %eax  // A variadic method may use every vector register.
  jmp *%r11
.endm

entry __tlv_bootstrap
  call_preserving_registers _host_loader_thread_variable
  ret
entry _objc_msgSend
  call_preserving_registers _find_method
  send
entry _objc_msgSend_stret
  call_preserving_registers _find_struct_method
  send
entry _objc_msgSendSuper2
  call_preserving_registers _find_super_method
  mov (%rdi), %rdi
  send
entry _stat
  jmp _stat$INODE64
entry _fstat
  jmp _fstat$INODE64
#endif

//go:build !purego

#include "textflag.h"

// func currentMode() uint32
TEXT ·currentMode(SB), NOSPLIT, $0-4
	STMXCSR ret+0(FP)
	RET

// func RestoreMode(mode uint32)
TEXT ·RestoreMode(SB), NOSPLIT, $0-4
	LDMXCSR mode+0(FP)
	RET

// func moveString(dst, src *byte, n int)
TEXT ·moveString(SB), NOSPLIT, $0-24
	MOVQ dst+0(FP), DI
	MOVQ src+8(FP), SI
	MOVQ n+16(FP), CX
	REP; MOVSB
	RET

// func vendor() uint32
TEXT ·vendor(SB), NOSPLIT, $0-4
	XORL AX, AX
	CPUID
	MOVL BX, ret+0(FP)
	RET

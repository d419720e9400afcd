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

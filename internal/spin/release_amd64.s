//go:build !race

#include "textflag.h"

TEXT ·Release(SB), NOSPLIT, $0-16
	MOVQ flag+0(FP), AX
	MOVQ value+8(FP), BX
	MOVQ BX, (AX)
	RET

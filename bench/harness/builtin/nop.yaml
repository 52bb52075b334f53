name: nop
summary: does nothing, which should fail

# One link, for another script to work on.
ip link add lan up type dummy

from portal import doctor


def add(world):
    doctor.leave_landmark()  # as a portal does when it starts; /readyz looks for it

<mujoco model="crawler">
  <!-- A box on four hinged legs, which stand on the floor from the first steps on. -->
  <option timestep="0.005"/>
  <default>
    <joint type="hinge" limited="true" range="-40 40" damping="0.3" armature="0.01"/>
    <geom contype="1" conaffinity="0" friction="0.9 0.005 0.0001"/>
    <motor ctrllimited="true" ctrlrange="-1 1" gear="3"/>
  </default>
  <worldbody>
    <geom name="floor" type="plane" size="0 0 1" contype="0" conaffinity="1"/>
    <body name="torso" pos="0 0 0.235">
      <freejoint name="root"/>
      <geom type="box" size="0.2 0.12 0.04" mass="2"/>
      <body pos="0.17 0.12 0">
        <joint name="front_left" axis="0 1 0"/>
        <geom type="capsule" fromto="0 0 0 0 0.06 -0.2" size="0.03" mass="0.2"/>
      </body>
      <body pos="0.17 -0.12 0">
        <joint name="front_right" axis="0 1 0"/>
        <geom type="capsule" fromto="0 0 0 0 -0.06 -0.2" size="0.03" mass="0.2"/>
      </body>
      <body pos="-0.17 0.12 0">
        <joint name="back_left" axis="0 1 0"/>
        <geom type="capsule" fromto="0 0 0 0 0.06 -0.2" size="0.03" mass="0.2"/>
      </body>
      <body pos="-0.17 -0.12 0">
        <joint name="back_right" axis="0 1 0"/>
        <geom type="capsule" fromto="0 0 0 0 -0.06 -0.2" size="0.03" mass="0.2"/>
      </body>
    </body>
  </worldbody>
  <actuator>
    <motor name="front_left" joint="front_left"/>
    <motor name="front_right" joint="front_right"/>
    <motor name="back_left" joint="back_left"/>
    <motor name="back_right" joint="back_right"/>
  </actuator>
</mujoco>
